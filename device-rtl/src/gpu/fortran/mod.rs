//! The parts of flang's runtime that its code for kernels commonly calls.
//!
//! flang's own runtime has no GPU build in any distribution. Signatures are those of its headers,
//! and the source positions that they carry are ignored.

/// Defines entry points that are one expression each, and stay out of line.
macro_rules! fortran {
    ($($(#[$attribute:meta])* fn $name:ident $parameters:tt $(-> $result:ty)? = $value:expr;)*) => {$(
        $(#[$attribute])*
        #[unsafe(export_name = concat!("_FortranA", stringify!($name)))]
        #[cold]
        #[allow(non_snake_case)]
        extern "C" fn $name $parameters $(-> $result)? {
            trace!();
            $value
        }
    )*};
}

mod assign;
mod character;
mod combine;
mod components;
mod constructor;
mod descriptor;
mod inquiry;
mod linear;
mod number;
mod output;
mod rearrange;
mod reduce;
mod scalar;
mod storage;
mod types;

use core::mem::MaybeUninit;

use ferry_abi::extension::record::{Problem, Purpose};

use crate::gpu::debug::report;
use crate::gpu::memory;

/// The name of a source file.
type File = *const u8;

/// `bytes` characters at `start`, which compiled code vouches for.
fn characters<'a>(start: *const u8, bytes: usize) -> &'a [u8] {
    // SAFETY: only entry points call this, with a pair of their arguments.
    if bytes == 0 { b"" } else { unsafe { core::slice::from_raw_parts(start, bytes) } }
}

/// Fortran ends a program whose allocation fails, with or without a debug bit.
fn out_of_memory(bytes: usize) -> ! {
    report::fail(Problem::NullMalloc, bytes as u64, Purpose::Fortran as u64)
}

/// A block of `bytes` for the runtime's own use, which takes the place and contents of `old`.
///
/// # Safety
/// `old` is null or a live block of the heap. It holds `kept` bytes, which are at most `bytes`.
#[cold]
unsafe fn regrow(old: *mut u8, kept: usize, bytes: usize) -> *mut u8 {
    let new = memory::allocate(bytes, Purpose::Fortran);
    if new.is_null() {
        out_of_memory(bytes);
    }
    // SAFETY: the caller vouches for the old block, and the new one is large enough.
    unsafe {
        copy_bytes(new, old, kept);
        memory::free(old);
    }
    new
}

/// Copies in the widest words that will do. GPUs copy a run of unknown length one byte at a time.
///
/// # Safety
/// Both have that many bytes, and do not overlap.
#[cold]
unsafe fn copy_bytes(to: *mut u8, from: *const u8, bytes: usize) {
    /// # Safety
    /// As above, and all three are multiples of the size of `T`.
    unsafe fn in_words<T>(to: *mut u8, from: *const u8, bytes: usize) {
        let (to, from) = (to.cast::<MaybeUninit<T>>(), from.cast::<MaybeUninit<T>>());
        for index in 0..bytes / size_of::<T>() {
            // SAFETY: the caller vouches for both.
            unsafe { to.add(index).write(from.add(index).read()) };
        }
    }
    // SAFETY: the caller vouches for both, and each arm has found its alignment.
    unsafe {
        match (to.addr() | from.addr() | bytes).trailing_zeros() {
            3.. => in_words::<u64>(to, from, bytes),
            2 => in_words::<u32>(to, from, bytes),
            _ => in_words::<u8>(to, from, bytes),
        }
    }
}
