//! The device heap, and what is built on it.

pub mod allocator;
#[cfg(target_arch = "amdgpu")]
mod heap;
pub mod stack;

use ferry_abi::environment::DebugKind;
use ferry_abi::extension::record::{Kind, Problem, Purpose};
#[cfg(target_arch = "amdgpu")]
pub use heap::{free, malloc};

use super::debug::report;
use super::environment::debugs;
use super::mode;
use super::ring::Ring;
use crate::arch;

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
        _ => arch::malloc_own(bytes.max(1)),
    };
    expect_block(block, bytes, purpose)
}

#[inline(always)]
fn expect_block(block: *mut u8, bytes: usize, purpose: Purpose) -> *mut u8 {
    if block.is_null() {
        if debugs(DebugKind::ASSERTIONS) {
            report::fail(Problem::NullMalloc, bytes as u64, purpose as u64);
        }
        fail_for_full_heap();
    }
    block
}

/// Many kernels can end like this, without any debug bit, so it sends no more than it must.
#[cold]
fn fail_for_full_heap() -> ! {
    Ring::reports().send(Kind::Failure, |fields| {
        for number in [Problem::HeapFull as u64, arch::block().into(), mode::label().into()] {
            fields.number(number);
        }
    });
    arch::trap()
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
