//! The internal control variables that a program can set, and their routines.
//!
//! They take 8 KiB of shared memory, but only in programs that set one.

use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use super::status::Status;
use super::storage::{Feature, PerThread, shared};
use super::{Location, mode};
use crate::arch;

shared! {
    static OWN: PerThread<Icvs>;
}

static SETTERS: Feature = Feature::new();

/// `omp_sched_t`.
pub mod schedule {
    pub const STATIC: u8 = 1;
    pub const DYNAMIC: u8 = 2;
    pub const GUIDED: u8 = 3;
    pub const AUTO: u8 = 4;
    pub(super) const MONOTONIC: u32 = 1 << 31;
}

#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Icvs {
    /// The chunk size of `schedule(runtime)`; 0 for the default.
    pub chunk: u32,
    /// How many threads a region asks for; 0 for all.
    pub threads: u16,
    /// The default allocator, in the short form that its module gives it.
    pub allocator: u8,
    flags: u8,
}

impl Icvs {
    /// The thread is in a loop with `ordered(n)`.
    pub const DOACROSS: u8 = 1 << 3;
    /// `max-active-levels` is 0.
    pub const NO_ACTIVE_LEVELS: u8 = 1 << 4;
    const MONOTONIC: u8 = 1 << 5;
    const SCHEDULE: u8 = Self::DOACROSS - 1;

    /// Chunks of 1 make neighbouring threads touch neighbouring memory.
    const INITIAL: Self = Self { chunk: 1, threads: 0, allocator: 0, flags: schedule::STATIC };

    pub fn current() -> Self {
        Self::own().unwrap_or(Self::INITIAL)
    }

    /// This thread's values, unless they are the initial ones.
    pub fn own() -> Option<Self> {
        (may_differ() && Status::current().has(Status::OWN_ICVS)).then(|| Self::of(arch::thread()))
    }

    /// The values of a thread that has its own.
    pub fn of(thread: u32) -> Self {
        OWN.of(thread).get()
    }

    pub fn install(self) {
        OWN.mine().set(self);
        Status::add(Status::OWN_ICVS);
    }

    /// Changes the values for the rest of the current task.
    pub fn update(change: impl FnOnce(&mut Self)) {
        SETTERS.mark_used();
        let mut icvs = Self::current();
        change(&mut icvs);
        icvs.install();
    }

    pub fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    pub fn switch(&mut self, flag: u8, on: bool) {
        self.flags = self.flags & !flag | if on { flag } else { 0 };
    }

    pub fn schedule(self) -> u8 {
        self.flags & Self::SCHEDULE
    }
}

/// Whether any thread can have values other than the initial ones.
pub fn may_differ() -> bool {
    SETTERS.is_used()
}

#[unsafe(no_mangle)]
extern "C" fn omp_set_num_threads(threads: i32) {
    trace!();
    check!(threads > 0);
    Icvs::update(|icvs| icvs.threads = threads.clamp(1, u16::MAX.into()) as u16);
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_max_threads() -> u32 {
    trace!();
    match Icvs::current().threads {
        0 => mode::thread_limit(),
        threads => threads.into(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn omp_set_schedule(kind: u32, chunk: i32) {
    trace!();
    let base = kind & !schedule::MONOTONIC;
    let is_known = (schedule::STATIC.into()..=schedule::AUTO.into()).contains(&base);
    check!(is_known);
    if is_known {
        Icvs::update(|icvs| {
            icvs.flags = icvs.flags & !Icvs::SCHEDULE | base as u8;
            icvs.switch(Icvs::MONOTONIC, kind != base);
            let least = matches!(base as u8, schedule::DYNAMIC | schedule::GUIDED);
            icvs.chunk = chunk.max(least.into()).cast_unsigned();
        });
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_get_schedule(kind: *mut u32, chunk: *mut u32) {
    trace!();
    let icvs = Icvs::current();
    let modifier = if icvs.has(Icvs::MONOTONIC) { schedule::MONOTONIC } else { 0 };
    // SAFETY: the caller passes two variables.
    unsafe { (*kind, *chunk) = (u32::from(icvs.schedule()) | modifier, icvs.chunk) };
}

#[unsafe(no_mangle)]
extern "C" fn omp_set_max_active_levels(levels: i32) {
    trace!();
    check!(levels >= 0);
    Icvs::update(|icvs| icvs.switch(Icvs::NO_ACTIVE_LEVELS, levels == 0));
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_max_active_levels() -> i32 {
    trace!();
    (!Icvs::current().has(Icvs::NO_ACTIVE_LEVELS)).into()
}

static MAX_TEAMS: AtomicI32 = AtomicI32::new(0);
static TEAMS_THREAD_LIMIT: AtomicI32 = AtomicI32::new(0);

// These are remembered, but the host chooses each grid.
forward! {
    fn omp_set_num_teams(teams: i32) = MAX_TEAMS.store(teams, Relaxed);
    fn omp_get_max_teams() -> i32 = MAX_TEAMS.load(Relaxed);
    fn omp_set_teams_thread_limit(threads: i32) = TEAMS_THREAD_LIMIT.store(threads, Relaxed);
    fn omp_get_teams_thread_limit() -> i32 = TEAMS_THREAD_LIMIT.load(Relaxed);
}

// The specification lets an implementation ignore these.
forward! {
    /// A region's size never depends on the load.
    fn omp_set_dynamic(_: i32) = ();
    /// Nested regions are always serial.
    fn omp_set_nested(_: i32) = ();
    /// A kernel cannot offload further.
    fn omp_set_default_device(_: i32) = ();
    /// The launch has fixed the grid.
    fn __kmpc_push_num_teams(_: Location, _: i32, _: i32, _: i32) = ();
    fn __kmpc_push_num_teams_51(_: Location, _: i32, _: i32, _: i32, _: i32) = ();
    fn __kmpc_set_thread_limit(_: Location, _: i32, _: i32) = ();
    /// Threads never move.
    fn __kmpc_push_proc_bind(_: Location, _: i32, _: i32) = ();
}
