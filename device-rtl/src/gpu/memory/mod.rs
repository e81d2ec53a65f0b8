//! The device heap, and what is built on it.

pub mod allocator;
#[cfg(target_arch = "amdgpu")]
mod heap;
pub mod stack;

use ferry_abi::environment::DebugKind;
use ferry_abi::extension::record::{Problem, Purpose};
#[cfg(target_arch = "amdgpu")]
pub use heap::{free, malloc};

use super::debug::report;
use super::environment::debugs;

/// What every block from `malloc` is aligned to.
pub const ALIGNMENT: usize = 16;

#[cfg(target_arch = "nvptx64")]
unsafe extern "C" {
    pub safe fn malloc(bytes: usize) -> *mut u8;
    pub fn free(block: *mut u8);
}

/// `malloc` for the runtime's own needs. It ends the kernel if the heap is full.
#[inline(always)]
pub fn allocate(bytes: usize, purpose: Purpose) -> *mut u8 {
    let block = match purpose {
        Purpose::New => malloc(bytes.max(1)),
        _ => crate::arch::malloc_own(bytes.max(1)),
    };
    expect_block(block, bytes, purpose)
}

#[inline(always)]
fn expect_block(block: *mut u8, bytes: usize, purpose: Purpose) -> *mut u8 {
    if block.is_null() {
        if debugs(DebugKind::ASSERTIONS) {
            report::fail(Problem::NullMalloc, bytes as u64, purpose as u64);
        }
        report::full_heap();
    }
    block
}

#[unsafe(no_mangle)]
#[cold]
extern "C" fn calloc(count: usize, size: usize) -> *mut u8 {
    trace!();
    let bytes = count.saturating_mul(size);
    let block = malloc(bytes);
    if !block.is_null() {
        // SAFETY: the block is that large.
        unsafe { block.write_bytes(0, bytes) };
    }
    block
}
