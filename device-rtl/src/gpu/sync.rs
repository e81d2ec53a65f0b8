//! Barriers, and the constructs that one thread runs for its team.

use ferry_abi::extension::marks::Mark;

use super::debug::report;
use super::team::Width;
use super::{Location, nesting};
use crate::arch;

fn is_thread(number: i32) -> i32 {
    (Width::current().member().rank.cast_signed() == number).into()
}

#[inline(always)]
fn barrier() {
    nesting::mark_in_tasks(Mark::WaitsForTasks);
    Width::current().barrier();
}

forward! {
    fn __kmpc_barrier(_: Location, _: i32) = barrier();
    /// The repair `loop-barriers` calls this.
    fn __ferry_end_loop() = Width::current().barrier();
    fn __kmpc_flush(_: Location) = arch::flush();

    fn __kmpc_master(_: Location, _: i32) -> i32 = is_thread(0);
    fn __kmpc_end_master(_: Location, _: i32) = ();
    fn __kmpc_masked(_: Location, _: i32, filter: i32) -> i32 = is_thread(filter);
    fn __kmpc_end_masked(_: Location, _: i32) = ();
    fn __kmpc_single(_: Location, _: i32) -> i32 = is_thread(0);
    fn __kmpc_end_single(_: Location, _: i32) = ();
}

// The device's `cancel-var` is false, so by the specification a request to cancel is ignored.
forward! {
    fn omp_get_cancellation() -> i32 = 0;
    fn __kmpc_cancel(location: Location, _: i32, _construct: i32) -> i32 = {
        // SAFETY: the location is the compiler's.
        unsafe { report::ignored_cancellation(location) };
        0
    };
    fn __kmpc_cancellationpoint(_: Location, _: i32, _construct: i32) -> i32 = 0;
    fn __kmpc_cancel_barrier(_: Location, _: i32) -> i32 = {
        barrier();
        0
    };
}
