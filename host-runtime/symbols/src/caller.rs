//! The return address of the program's call into the runtime.
//!
//! It is found by unwinding, which costs a microsecond or two. In return the exports save nothing
//! when no tool asks.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

unsafe extern "C" {
    /// The linker defines these at the start of this library and at the end of its code.
    static __ehdr_start: u8;
    static _etext: u8;

    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, &mut usize) -> c_int,
        found: &mut usize,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

static IS_WANTED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static DELEGATED: Cell<usize> = const { Cell::new(0) };
}

/// Makes [`find`] look, for the rest of the process.
pub fn want() {
    IS_WANTED.store(true, Ordering::Relaxed);
}

/// That of the call which is under way. It is 0, at no cost, until some tool has called [`want`].
pub fn find() -> usize {
    let mut found = DELEGATED.get();
    if found == 0 && IS_WANTED.load(Ordering::Relaxed) {
        // SAFETY: the unwinder only hands `found` on to `stop_outside`, before it returns.
        unsafe { _Unwind_Backtrace(stop_outside, &mut found) };
    }
    found
}

/// Does `work` on behalf of `caller`, as a task does on another thread.
pub fn delegate(caller: usize, work: impl FnOnce()) {
    let outer = DELEGATED.replace(caller);
    work();
    DELEGATED.set(outer);
}

/// # Safety
/// `frame` is the one that the unwinder is visiting.
unsafe extern "C" fn stop_outside(frame: *mut c_void, found: &mut usize) -> c_int {
    const GO_ON: c_int = 0;
    const STOP: c_int = 5;
    let ours = (&raw const __ehdr_start).addr()..=(&raw const _etext).addr();
    // SAFETY: the same contract.
    let address = unsafe { _Unwind_GetIP(frame) };
    if ours.contains(&address) {
        return GO_ON;
    }
    *found = address;
    STOP
}
