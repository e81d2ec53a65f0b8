//! The device heap, and what is built on it.

mod allocator;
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
const ALIGNMENT: usize = 16;

#[cfg(target_arch = "nvptx64")]
unsafe extern "C" {
    pub safe fn malloc(bytes: usize) -> *mut u8;
    pub fn free(block: *mut u8);
}

/// `malloc` for the runtime's own needs. With assertions on, it never returns null.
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
    if debugs(DebugKind::ASSERTIONS) && block.is_null() {
        report::fail(Problem::NullMalloc, bytes as u64, purpose as u64);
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

/// Defines C++'s `new` and `delete`, under their mangled names.
macro_rules! operators {
    ($($symbol:literal: fn $name:ident $parameters:tt $(-> $result:ty)? = $value:expr;)*) => {$(
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn $name $parameters $(-> $result)? {
            trace!();
            $value
        }
    )*};
}

fn delete(block: *mut u8) {
    // SAFETY: C++ lets a program delete only null, or what `new` gave it.
    unsafe { free(block) }
}

operators! {
    "_Znwm": fn operator_new(bytes: usize) -> *mut u8 = allocate(bytes, Purpose::New);
    "_Znam": fn operator_new_array(bytes: usize) -> *mut u8 = allocate(bytes, Purpose::New);
    "_ZnwmRKSt9nothrow_t": fn operator_try_new(bytes: usize, _: *const u8) -> *mut u8 =
        malloc(bytes.max(1));
    "_ZnamRKSt9nothrow_t": fn operator_try_new_array(bytes: usize, _: *const u8) -> *mut u8 =
        malloc(bytes.max(1));
    "_ZdlPv": fn operator_delete(block: *mut u8) = delete(block);
    "_ZdaPv": fn operator_delete_array(block: *mut u8) = delete(block);
    "_ZdlPvm": fn operator_delete_sized(block: *mut u8, _: usize) = delete(block);
    "_ZdaPvm": fn operator_delete_array_sized(block: *mut u8, _: usize) = delete(block);

    "_ZnwmSt11align_val_t": fn operator_new_aligned(bytes: usize, alignment: usize) -> *mut u8 =
        allocator::new_aligned(bytes, alignment);
    "_ZnamSt11align_val_t": fn operator_new_array_aligned(bytes: usize, alignment: usize) -> *mut u8 =
        allocator::new_aligned(bytes, alignment);
    "_ZdlPvSt11align_val_t": fn operator_delete_aligned(block: allocator::Block, _: usize) =
        block.release();
    "_ZdaPvSt11align_val_t": fn operator_delete_array_aligned(block: allocator::Block, _: usize) =
        block.release();
    "_ZdlPvmSt11align_val_t":
        fn operator_delete_sized_aligned(block: allocator::Block, _: usize, _: usize) = block.release();
    "_ZdaPvmSt11align_val_t":
        fn operator_delete_array_sized_aligned(block: allocator::Block, _: usize, _: usize) =
        block.release();
}
