//! A team's variables in an SPMD kernel, of which clang gives each thread a copy. The repairs
//! `spmd-team-variables` and `spmd-heap` call these, from every thread and outside any region.

use super::loops::last;
use super::memory::stack;
use super::storage::shared;
use crate::arch;

shared! {
    static FIRST_THREADS: *mut u8;
}

forward! {
    /// Where this thread is to keep its copy. The first thread's must be in reach of the others.
    fn __ferry_team_variable(own: *mut u8, bytes: usize) -> *mut u8 =
        if arch::thread() == 0 { stack::allocate(bytes) } else { own };
    /// Follows a region that may have written the first thread's copies.
    fn __ferry_end_sharing() = arch::aligned_barrier();
    /// Comes before a `distribute` loop with `lastprivate`.
    fn __ferry_note_lastprivate() = last::note_allocation();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __ferry_end_team_variable(variable: *mut u8, bytes: usize) {
    trace!();
    if arch::thread() == 0 {
        // SAFETY: it is from `__ferry_team_variable`, and a function ends all its variables at once.
        unsafe { stack::free(variable, bytes) };
    }
}

/// The first thread's `address`, once that thread has set the variable up.
#[unsafe(no_mangle)]
extern "C" fn __ferry_share(address: *mut u8) -> *mut u8 {
    trace!();
    arch::escape(FIRST_THREADS.as_ptr().cast());
    if arch::thread() == 0 {
        FIRST_THREADS.set(address);
    }
    arch::aligned_barrier();
    let shared = FIRST_THREADS.get();
    arch::aligned_barrier();
    shared
}
