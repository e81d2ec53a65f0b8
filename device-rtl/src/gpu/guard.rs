//! The guards of a converted kernel. Every thread runs its sequential code, and OpenMPOpt lets only the
//! first make each store:
//!
//! ```text
//! old = count;  if (thread() == 0) count = old + 1;  barrier();
//! ```
//!
//! It puts no barrier before the guard, so a thread that comes late would read the new value. A guard
//! starts by asking for the thread's number, and nothing else in sequential code does. So that call waits.

use super::mode::{self, Mode};
use super::storage::shared;
use crate::arch;

shared! {
    static IS_SEQUENTIAL: bool;
}

/// Every thread of the block calls this: at the kernel's start, and between two barriers after that.
#[inline(always)]
pub fn note_sequential(mode: Mode, is_sequential: bool) {
    if mode == Mode::Converted {
        IS_SEQUENTIAL.set(is_sequential);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_get_hardware_thread_id_in_block() -> u32 {
    trace!();
    if mode::current() == Mode::Converted && IS_SEQUENTIAL.get() {
        arch::aligned_barrier();
    }
    arch::thread()
}
