//! The place in the program that called the runtime.
//!
//! It is found by unwinding, which costs a microsecond or two. In return the exports save nothing
//! when there is no tool.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use crate::abi::Address;
use crate::tool;

unsafe extern "C" {
    /// The linker defines these at the start of this library and at the end of its code.
    static __ehdr_start: u8;
    static _etext: u8;

    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut usize) -> c_int,
        found: *mut usize,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

thread_local! {
    static DELEGATED: Cell<usize> = const { Cell::new(0) };
}

/// A return address in the program.
#[derive(Clone, Copy)]
pub struct Caller(pub(crate) usize);

impl Caller {
    /// That of the call into the runtime which is under way. Null, at no cost, if there is no tool.
    pub fn find() -> Self {
        unsafe extern "C" fn visit(frame: *mut c_void, found: *mut usize) -> c_int {
            const GO_ON: c_int = 0;
            const STOP: c_int = 5;
            let ours = (&raw const __ehdr_start).addr()..=(&raw const _etext).addr();
            // SAFETY: the unwinder passes its frame, and the variable below.
            unsafe {
                *found = Some(_Unwind_GetIP(frame)).filter(|it| !ours.contains(it)).unwrap_or(0);
                if *found == 0 { GO_ON } else { STOP }
            }
        }

        let mut found = DELEGATED.get();
        if found == 0 && tool::active().is_some() {
            // SAFETY: `visit` expects just this.
            unsafe { _Unwind_Backtrace(visit, &mut found) };
        }
        Self(found)
    }

    /// Does `work` on its behalf, as a task does on another thread.
    pub fn delegate(self, work: impl FnOnce()) {
        let outer = DELEGATED.replace(self.0);
        work();
        DELEGATED.set(outer);
    }

    pub(crate) fn address(self) -> Address {
        std::ptr::without_provenance(self.0)
    }
}
