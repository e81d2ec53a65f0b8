//! Entering and leaving parallel regions and tasks. What a thread goes back to is kept on its stack,
//! so nesting needs no heap.

use ferry_abi::extension::marks::Mark;

use super::icv::{self, Icvs};
use super::mode;
use super::status::Status;
use super::storage::Feature;
use crate::arch;

static TASKS: Feature = Feature::new();

/// OpenMPOpt does not look for parallel regions inside flang's loops. Nor does it in all tasks, or
/// behind a function pointer.
static HIDDEN_REGIONS: Feature = Feature::new();

pub fn start() {
    Status::SEQUENTIAL.install();
}

/// A worker runs only the bodies of outermost regions.
pub fn start_worker() {
    Status::SEQUENTIAL.descended().publish();
}

/// Gives a worker the control variables of the main thread, which is waiting.
pub fn inherit_from_main_thread() {
    if icv::may_differ() {
        let main = mode::main_thread();
        start_worker();
        if Status::of(main).has(Status::OWN_ICVS) {
            Icvs::of(main).install();
        }
    }
}

forward! {
    fn __ferry_allow_hidden_regions() = HIDDEN_REGIONS.mark_used();
}

/// Whether this thread is inside at least `levels` parallel regions, where the compiler's promise
/// of no nesting would imply that it is not.
pub fn is_inside(levels: u32) -> bool {
    (mode::may_nest() || HIDDEN_REGIONS.is_used() || TASKS.is_used())
        && Status::current().level() >= levels
}

/// A mark hinders the optimiser, so a program without tasks has none of these.
#[inline(always)]
pub fn mark_in_tasks(mark: Mark) {
    if has_tasks() {
        arch::mark(mark, 0);
    }
}

pub fn has_tasks() -> bool {
    TASKS.is_used()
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
            Self { status: Status::SEQUENTIAL, icvs: None }
        };
        outer.status.descended().install();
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
        self.status.install();
    }
}
