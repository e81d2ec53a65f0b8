//! Local variables that other threads may reach, which a GPU's private stack cannot hold.
//!
//! A team's initial thread has a small stack in shared memory. The rest goes to the heap.

use core::ptr;

use ferry_abi::extension::marks::{Mark, SHARED_STACK_BYTES as STACK_BYTES};
use ferry_abi::extension::record::{Problem, Purpose};

use super::ALIGNMENT;
use crate::arch;
use crate::gpu::debug::report;
use crate::gpu::loops::last;
use crate::gpu::storage::shared;
use crate::gpu::{mode, nesting};

#[repr(C, align(16))]
struct Stack([u8; STACK_BYTES]);

// Only the initial thread allocates here.
shared! {
    static STACK: Stack;
    static USED: u32;
}

pub fn start() {
    USED.set(0);
}

/// OpenMPOpt has turned what it can into plain variables before this is inlined. It must not have a
/// second try afterwards, when it would move arrays of any size onto every thread's stack.
#[unsafe(no_mangle)]
extern "C" fn __kmpc_alloc_shared(bytes: usize) -> *mut u8 {
    trace!();
    last::note_allocation();
    allocate(bytes)
}

#[inline(always)]
pub fn allocate(bytes: usize) -> *mut u8 {
    if mode::is_initial_thread() {
        let used = USED.get() as usize;
        if bytes <= STACK_BYTES - used {
            USED.set((used + bytes.next_multiple_of(ALIGNMENT)) as u32);
            let variable = STACK.as_ptr().cast::<u8>().wrapping_add(used);
            // Tasks that nothing orders take turns with the same bytes.
            if nesting::has_tasks() {
                arch::mark_at(Mark::Fresh, variable, bytes);
            }
            return variable;
        }
    }
    // SAFETY: null is a valid location.
    unsafe {
        report::warn(Problem::SharedStackSpill, ptr::null(), bytes as u64, STACK_BYTES as u64)
    };
    super::allocate(bytes, Purpose::SharedVariable)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_free_shared(variable: *mut u8, bytes: usize) {
    trace!();
    // SAFETY: the compiler frees what it has allocated.
    unsafe { free(variable, bytes) }
}

/// # Safety
/// This thread got `variable` from [`allocate`], for as many `bytes`, and has freed all that it got since.
#[inline(always)]
pub unsafe fn free(variable: *mut u8, bytes: usize) {
    if variable.addr().wrapping_sub(STACK.as_ptr().addr()) <= STACK_BYTES {
        let rounded = bytes.next_multiple_of(ALIGNMENT) as u32;
        check!(mode::is_initial_thread() && rounded <= USED.get());
        USED.set(USED.get() - rounded);
    } else {
        // SAFETY: what is not on the stack came from the heap.
        unsafe { super::free(variable) };
    }
}
