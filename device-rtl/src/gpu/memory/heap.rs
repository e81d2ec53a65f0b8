//! `malloc` and `free` for GPUs whose driver has none, in memory that the host provides.

use core::{ptr, slice};

use ferry_abi::extension::marks::BLOCK_SIZE_DISTANCE;

use super::ALIGNMENT;
use crate::arch::{self, MAX_THREADS};
use crate::gpu::environment::resources;
use crate::portable::heap::{Bitmap, GRANULE_BYTES};

/// Precedes each block.
#[repr(C, align(16))]
struct Header {
    bytes: usize,
    /// The block's own address while it is live, which lets assertions catch a bad `free`.
    seal: *mut u8,
}

const _: () = assert!(size_of::<Header>() == ALIGNMENT && ALIGNMENT == BLOCK_SIZE_DISTANCE);

/// What a block of `bytes` takes, with its header.
fn granules(bytes: usize) -> usize {
    bytes.saturating_add(size_of::<Header>()).div_ceil(GRANULE_BYTES)
}

/// The bitmap, and the memory that it describes.
fn heap() -> Option<(Bitmap<'static>, *mut u8)> {
    let (start, words) = (resources().heap as *mut u64, resources().heap_words as usize);
    // SAFETY: the host lays the heap out so, and keeps it as long as the image.
    (!start.is_null()).then(|| unsafe {
        (Bitmap(slice::from_raw_parts(start.cast(), words)), start.add(words).cast())
    })
}

#[unsafe(no_mangle)]
#[cold]
pub extern "C" fn malloc(bytes: usize) -> *mut u8 {
    trace!();
    let seed = arch::block().wrapping_mul(MAX_THREADS as u32) + arch::thread();
    let Some((bitmap, memory)) = heap() else { return ptr::null_mut() };
    let Some(first) = bitmap.allocate(granules(bytes), seed) else { return ptr::null_mut() };
    arch::fence_device();
    // SAFETY: these granules are ours now.
    unsafe {
        let header = memory.add(first * GRANULE_BYTES).cast::<Header>();
        let block = header.add(1).cast();
        header.write(Header { bytes, seal: block });
        block
    }
}

/// # Safety
/// `block` is null, or a live block from [`malloc`].
#[unsafe(no_mangle)]
#[cold]
pub unsafe extern "C" fn free(block: *mut u8) {
    trace!();
    let Some((bitmap, memory)) = heap().filter(|_| !block.is_null()) else { return };
    // SAFETY: a header precedes each block.
    let header = unsafe { &mut *block.cast::<Header>().sub(1) };
    let block_is_from_malloc_and_not_yet_freed = header.seal == block;
    check!(block_is_from_malloc_and_not_yet_freed);
    header.seal = ptr::null_mut();
    let first = (block.addr() - memory.addr()) / GRANULE_BYTES;
    let granules = first..first + granules(header.bytes);
    arch::fence_device();
    bitmap.release(granules);
}
