//! Parallel regions, and the workers that run them in a generic kernel.

use core::mem::transmute;
use core::ptr;

use ferry_abi::extension::marks::Mark;
use ferry_abi::extension::record::{Problem, Purpose};

use super::debug::report;
use super::icv::Icvs;
use super::mode::{self, Mode};
use super::nesting::{self, Outer};
use super::storage::shared;
use super::team::Width;
use super::{Location, Opaque, guard, memory};
use crate::arch;

/// The most variables that a region's body can take as parameters.
const MAX_CAPTURES: usize = 64;

type Wrapper = unsafe extern "C" fn(level: u16, thread: u32);

// The main thread writes these while the workers wait.
shared! {
    /// A [`Wrapper`], or what OpenMPOpt has replaced it with. Null dismisses the workers.
    static WORK: Opaque;
    static CAPTURES: *mut Opaque;
    static CAPTURE_SLOTS: [Opaque; MAX_CAPTURES];
}

hide_callers!(__kmpc_parallel_60);

/// clang 21's, which has no `strict`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_parallel_51(
    location: Location,
    thread: i32,
    condition: i32,
    threads: i32,
    binding: i32,
    body: Opaque,
    wrapper: Opaque,
    captures: *const Opaque,
    count: usize,
) {
    // SAFETY: the same contract.
    unsafe {
        __kmpc_parallel_60(
            location, thread, condition, threads, binding, body, wrapper, captures, count, 0,
        );
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_parallel_60(
    location: Location,
    _thread: i32,
    condition: i32,
    threads: i32,
    _binding: i32,
    body: Opaque,
    wrapper: Opaque,
    captures: *const Opaque,
    count: usize,
    strict: i32,
) {
    trace!();
    let mode = mode::current();
    let is_nested = nesting::is_inside(1);
    // flang makes no wrapper, and leaves the captured variables where only this thread can reach.
    let lacks_workers = mode == Mode::Generic && wrapper.is_null();
    let width = if condition == 0 || is_nested || lacks_workers {
        Width::ONE
    } else {
        choose_width(mode, threads)
    };
    if condition != 0 {
        // SAFETY: the location is the compiler's.
        unsafe { report_shortfall(location, threads, width, is_nested, strict != 0) };
    }

    if mode == Mode::Generic && width != Width::ONE {
        // SAFETY: the compiler passes `count` captures, and the wrapper that unpacks them.
        return unsafe { run_on_workers(width, wrapper, captures, count) };
    }
    // An SPMD kernel's full-width regions change no shared state, and each thread has its own copy of
    // the variables around them; where one is shared after all, `team_variables` brings the barriers.
    let is_fenced =
        !is_nested && mode != Mode::Generic && (mode, width) != (Mode::Spmd, Width::BLOCK);
    if is_fenced {
        change_width(mode, Some(width));
    }
    if !is_fenced || width.includes_me() {
        let outer = Outer::descend(is_nested);
        // SAFETY: the compiler passes a body that takes these captures.
        unsafe { call_body(body, captures, count) };
        nesting::mark_in_tasks(Mark::WaitsForTasks);
        outer.restore();
    }
    if is_fenced {
        change_width(mode, None);
    }
}

#[inline(always)]
fn choose_width(mode: Mode, clause: i32) -> Width {
    let icvs = Icvs::current();
    let asked = if clause > 0 { clause.cast_unsigned() } else { icvs.threads.into() };
    let limit = mode::thread_limit();
    if icvs.has(Icvs::NO_ACTIVE_LEVELS) {
        Width::ONE
    } else if asked != 0 && asked < limit {
        Width::exactly(asked)
    } else if mode == Mode::Generic {
        Width::exactly(limit)
    } else {
        Width::BLOCK
    }
}

/// # Safety
/// `location` comes from the compiler.
#[inline(always)]
unsafe fn report_shortfall(
    location: Location,
    asked: i32,
    width: Width,
    nested: bool,
    strict: bool,
) {
    let (asked, given) = (asked.max(0) as u64, u64::from(width.threads()));
    if strict && asked > given {
        report::fail(Problem::FewerThreads, asked, given);
    }
    if nested || asked > given {
        let problem = if nested { Problem::NestedParallel } else { Problem::FewerThreads };
        // SAFETY: passed on from the caller.
        unsafe { report::warn(problem, location, asked, given) };
    }
}

/// Every thread of the block calls this. Its barriers are also those of the region's start or end.
#[inline(always)]
fn change_width(mode: Mode, region: Option<Width>) {
    arch::aligned_barrier();
    region.unwrap_or(Width::sequential(mode)).install();
    guard::note_sequential(mode, region.is_none());
    arch::aligned_barrier();
}

/// Expands to a `match` with one call for each number of captures.
macro_rules! call_spread {
    ($call:tt $count:ident [$($arms:tt)*] [$($taken:tt)*] $next:tt $($rest:tt)*) => {
        call_spread!(
            $call $count [$($arms)* $next => call_spread!(@call $call $($taken)*),]
            [$($taken)* $next] $($rest)*
        )
    };
    ($call:tt $count:ident [$($arms:tt)*] $taken:tt) => {
        match $count {
            $($arms)*
            _ => report::fail(Problem::TooManyCaptures, $count as u64, MAX_CAPTURES as u64),
        }
    };
    (@call ($body:ident $ids:ident $captures:ident) $($index:tt)*) => {
        transmute::<Opaque, unsafe extern "C" fn(*mut u32, *mut u32 $(, call_spread!(@type $index))*)>(
            $body,
        )($ids.0, $ids.1 $(, *$captures.add($index))*)
    };
    (@type $index:tt) => { Opaque };
}

/// # Safety
/// `body` takes two pointers to thread numbers, and then the `count` values at `captures`.
#[inline(always)]
unsafe fn call_body(body: Opaque, captures: *const Opaque, count: usize) {
    let (mut global, mut bound) = (arch::thread(), 0);
    let ids = (&raw mut global, &raw mut bound);
    // SAFETY: the arm for `count` has the body's type.
    unsafe {
        call_spread!((body ids captures) count [] []
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
            33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61
            62 63 64)
    }
}

/// OpenMPOpt's state machines expect exactly these two barriers.
///
/// # Safety
/// `captures` holds `count` values.
#[inline(always)]
unsafe fn run_on_workers(width: Width, wrapper: Opaque, captures: *const Opaque, count: usize) {
    let slots = begin_sharing(count);
    // SAFETY: both hold `count` values. The original is on a stack that workers cannot reach.
    unsafe { slots.copy_from_nonoverlapping(captures, count) };
    width.publish();
    WORK.publish(wrapper);
    arch::barrier();
    arch::barrier();
    Width::ONE.install();
    if count > MAX_CAPTURES {
        // SAFETY: that many went on the heap.
        unsafe { memory::free(slots.cast()) };
    }
}

fn begin_sharing(count: usize) -> *mut Opaque {
    let slots = if count <= MAX_CAPTURES {
        CAPTURE_SLOTS.as_ptr().cast()
    } else {
        memory::allocate(count * size_of::<Opaque>(), Purpose::SharedVariable).cast()
    };
    CAPTURES.publish(slots);
    slots
}

pub fn dismiss_workers() {
    WORK.publish(ptr::null_mut());
    arch::barrier();
}

/// The state machine of a worker, unless OpenMPOpt has built one for the kernel.
pub fn serve_main_thread() {
    loop {
        arch::barrier();
        let mut work = ptr::null_mut();
        // SAFETY: `work` is a variable.
        let takes_part = unsafe { __kmpc_kernel_parallel(&raw mut work) };
        if work.is_null() {
            return;
        }
        if takes_part {
            // SAFETY: wrappers are replaced only in kernels that have their own state machine.
            unsafe { transmute::<Opaque, Wrapper>(work)(0, arch::thread()) };
            __kmpc_kernel_end_parallel();
        }
        arch::barrier();
    }
}

#[unsafe(no_mangle)]
#[cold]
unsafe extern "C" fn __kmpc_kernel_parallel(work: *mut Opaque) -> bool {
    trace!();
    let next = WORK.get();
    // SAFETY: the state machine passes a variable.
    unsafe { *work = next };
    let takes_part = !next.is_null() && Width::outermost().includes_me();
    if takes_part {
        nesting::inherit_from_main_thread();
    }
    takes_part
}

#[unsafe(no_mangle)]
#[cold]
extern "C" fn __kmpc_kernel_end_parallel() {
    trace!();
    check!(mode::current() == Mode::Generic);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_get_shared_variables(slots: *mut *mut Opaque) {
    trace!();
    // SAFETY: the wrapper passes a variable.
    unsafe { *slots = CAPTURES.get() };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_begin_sharing_variables(slots: *mut *mut Opaque, count: usize) {
    trace!();
    // SAFETY: the caller passes a variable.
    unsafe { *slots = begin_sharing(count) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_end_sharing_variables() {
    trace!();
    if CAPTURES.get() != CAPTURE_SLOTS.as_ptr().cast() {
        // SAFETY: `begin_sharing` took these slots from the heap.
        unsafe { memory::free(CAPTURES.get().cast()) };
    }
}

/// Compiled code only passes this back to us, so the cheapest number will do.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_global_thread_num(_: Location) -> u32 {
    trace!();
    arch::thread()
}
