//! The launch environment, and the memory of `dyn_groupprivate` that it describes.

use core::ptr;

use ferry_abi::environment::{
    FALLBACK_ALIGNMENT, Fallback, NO_LAUNCH_ENVIRONMENT, WideLaunchEnvironment,
};

use super::Opaque;
use super::mode::{self, Mode};
use super::storage::shared;
use crate::arch;

shared! {
    static LAUNCH: Opaque;
}

/// Values of `omp_memspace_handle_t`.
const NULL_SPACE: usize = 0;
const GROUP_SPACE: usize = 5;
const DEFAULT_SPACE: usize = 99;

#[inline(always)]
pub fn start(launch: Opaque) {
    LAUNCH.set(launch);
}

/// Its layout is that of the release which has the calling entry point.
#[inline(always)]
pub fn environment<T>() -> *mut T {
    // OpenMPOpt would hand the kernel's own parameter to a load in a worker's function, where it is undefined.
    if mode::current() == Mode::Generic {
        arch::escape(LAUNCH.as_ptr().cast());
    }
    LAUNCH.get().cast()
}

/// The team's memory, its size, and whether it is shared memory.
#[inline(always)]
fn group_private() -> (*mut u8, usize, bool) {
    let launch = environment::<WideLaunchEnvironment>();
    if launch.addr() as u64 == NO_LAUNCH_ENVIRONMENT {
        return (ptr::null_mut(), 0, false);
    }
    // SAFETY: only clang 23 declares the callers, and no kernel writes these fields.
    let (bytes, fallback, memory) = unsafe {
        ((*launch).dynamic_bytes as usize, (*launch).fallback, (*launch).fallback_memory)
    };
    match fallback {
        _ if bytes == 0 => (ptr::null_mut(), 0, false),
        Fallback::GLOBAL => {
            let offset = bytes.next_multiple_of(FALLBACK_ALIGNMENT) * arch::block() as usize;
            ((memory as *mut u8).wrapping_add(offset), bytes, false)
        }
        _ => (arch::dynamic_shared_memory(), bytes, true),
    }
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_dyn_gprivate_ptr(offset: usize, _access: i32) -> *mut u8 {
    trace!();
    let (start, ..) = group_private();
    if start.is_null() { start } else { start.wrapping_add(offset) }
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_dyn_gprivate_nofb_ptr(offset: usize, _access: i32) -> *mut u8 {
    trace!();
    let (start, _, is_shared) = group_private();
    if is_shared { start.wrapping_add(offset) } else { ptr::null_mut() }
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_dyn_gprivate_size(_access: i32) -> usize {
    trace!();
    group_private().1
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_dyn_gprivate_memspace(_access: i32) -> usize {
    trace!();
    match group_private() {
        (_, 0, _) => NULL_SPACE,
        (_, _, true) => GROUP_SPACE,
        _ => DEFAULT_SPACE,
    }
}
