//! How deep in parallel regions and tasks each thread is.
//!
//! Each thread has a byte of its own, so entering a region needs no barrier. What it replaces is
//! kept on the thread's stack, so nesting needs no heap.

use super::icv::{self, Icvs};
use super::kernel;
use super::storage::{Feature, PerThread, shared};

shared! {
    static STATUS: PerThread<Status>;
}

static TASKS: Feature = Feature::new();

/// OpenMPOpt does not look for parallel regions inside a `taskloop`.
static HIDDEN_REGIONS: Feature = Feature::new();

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Status(u8);

impl Status {
    /// The current task is explicit.
    pub const EXPLICIT: u8 = 1 << 5;
    /// The current task is final.
    pub const FINAL: u8 = 1 << 6;
    /// The thread has control variables of its own.
    pub const OWN_ICVS: u8 = 1 << 7;

    const MAX_LEVEL: u8 = Self::EXPLICIT - 1;

    pub fn current() -> Self {
        STATUS.mine().get()
    }

    pub fn level(self) -> u32 {
        (self.0 & Self::MAX_LEVEL).into()
    }

    pub fn has(self, flag: u8) -> bool {
        self.0 & flag != 0
    }

    /// Sets `flags` for the rest of the current task.
    pub fn add(flags: u8) {
        STATUS.mine().set(Self(Self::current().0 | flags));
    }
}

pub fn start() {
    STATUS.mine().set(Status(0));
}

/// A worker runs only the bodies of outermost regions.
pub fn start_worker() {
    STATUS.mine().publish(Status(1));
}

/// Gives a worker the control variables of the main thread, which is waiting.
pub fn inherit_from_main_thread() {
    if icv::may_differ() {
        let main = kernel::main_thread();
        start_worker();
        if STATUS.of(main).get().has(Status::OWN_ICVS) {
            Icvs::of(main).install();
        }
    }
}

pub fn allow_hidden_regions() {
    HIDDEN_REGIONS.mark_used();
}

/// Whether this thread is inside at least `levels` parallel regions, where the compiler's promise
/// of no nesting would imply that it is not.
pub fn is_inside(levels: u32) -> bool {
    (kernel::may_nest() || HIDDEN_REGIONS.is_used()) && Status::current().level() >= levels
}

/// What a thread goes back to when a region or task ends.
#[derive(Clone, Copy)]
pub struct Outer {
    status: Status,
    icvs: Option<Icvs>,
}

impl Outer {
    pub fn save() -> Self {
        Self { status: Status::current(), icvs: Icvs::own() }
    }

    /// Enters a parallel region.
    #[inline(always)]
    pub fn descend(is_nested: bool) -> Self {
        // Knowing the status saves a load, without which the optimiser can drop the whole array.
        let outer = if is_nested || icv::may_differ() || TASKS.is_used() {
            Self::save()
        } else {
            Self { status: Status(0), icvs: None }
        };
        let level = (outer.status.level() as u8 + 1).min(Status::MAX_LEVEL);
        STATUS.mine().set(Status(outer.status.0 & Status::OWN_ICVS | level));
        outer
    }

    /// Enters an explicit task.
    pub fn begin_task(is_final: bool) -> Self {
        TASKS.mark_used();
        let outer = Self::save();
        Status::add(Status::EXPLICIT | if is_final { Status::FINAL } else { 0 });
        outer
    }

    pub fn restore(self) {
        if let Some(icvs) = self.icvs {
            icvs.install();
        }
        STATUS.mine().set(self.status);
    }
}
