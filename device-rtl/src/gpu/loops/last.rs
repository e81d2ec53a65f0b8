//! `lastprivate` on `distribute parallel for` in an SPMD kernel.
//!
//! clang copies the value twice: from the thread that ran the last iteration to a variable of the
//! team, and from there to the original. But each thread allocates that variable for itself. So only
//! the thread that made the first copy may be told to make the second.

use core::ptr;

use crate::arch;
use crate::gpu::mode::{self, Mode};
use crate::gpu::nesting;
use crate::gpu::status::Status;
use crate::gpu::storage::{Feature, PerThread, shared};

shared! {
    /// The variable that tells a thread to make the second copy; null in all teams but one.
    static OUTER_FLAG: PerThread<*mut i32>;
}

static TEAM_VARIABLES: Feature = Feature::new();

pub fn start() {
    OUTER_FLAG.mine().set(ptr::null_mut());
}

/// Such a clause shows only in that it allocates outside the parallel region.
#[inline(always)]
pub fn note_allocation() {
    if mode::current() == Mode::Spmd && Status::current().level() == 0 {
        TEAM_VARIABLES.mark_used();
    }
}

/// Sets the `flag` of a `distribute` loop, which must outlive the loops inside it.
///
/// # Safety
/// `flag` is a variable of the caller's.
#[inline(always)]
pub unsafe fn set_for_team(flag: *mut i32, has_last: bool) {
    let defers = TEAM_VARIABLES.is_used() && has_last && mode::current() == Mode::Spmd;
    if defers {
        OUTER_FLAG.mine().set(flag);
    }
    // SAFETY: the caller vouches for it. Thread 0 keeps the job if there is no inner loop.
    unsafe { *flag = (has_last && !(defers && arch::thread() != 0)).into() };
}

/// Sets the `flag` of a worksharing loop.
///
/// # Safety
/// `flag` is a variable of the caller's.
#[inline(always)]
pub unsafe fn set_for_thread(flag: *mut i32, has_last: bool) {
    // SAFETY: the caller vouches for it.
    unsafe { *flag = has_last.into() };
    pass_on(has_last);
}

/// Tells the enclosing `distribute` loop whether this thread has had the last iteration.
#[inline(always)]
pub fn pass_on(has_last: bool) {
    if TEAM_VARIABLES.is_used() && mode::current() == Mode::Spmd && !nesting::is_inside(2) {
        // SAFETY: it is null, or a variable of the function that contains this loop.
        if let Some(flag) = unsafe { OUTER_FLAG.mine().get().as_mut() } {
            *flag = has_last.into();
        }
    }
}
