//! `printf` for GPUs whose driver has none. The arguments go to the host, which formats them.

use core::ffi::c_char;

use ferry_abi::extension::printf::{Argument, Precision, conversions};
use ferry_abi::extension::record::Kind;

use crate::gpu::ring::{Fields, Ring};
use crate::gpu::text::{c_text, c_text_up_to};

/// What a `va_list` points to on AMDGPU: values of 4 or 8 bytes, with no padding.
struct Arguments(*const u32);

impl Arguments {
    /// # Safety
    /// The next argument is a `T`.
    unsafe fn take<T>(&mut self) -> T {
        let next = self.0.cast::<T>();
        self.0 = next.wrapping_add(1).cast();
        // SAFETY: the caller vouches for it.
        unsafe { next.read_unaligned() }
    }
}

/// Returns the number of arguments, as CUDA's does, or -1 if the output was dropped.
///
/// # Safety
/// `format` is a C string, and `arguments` match it.
#[unsafe(no_mangle)]
#[cold]
pub unsafe extern "C" fn vprintf(format: *const c_char, arguments: *const u8) -> i32 {
    trace!();
    // SAFETY: the caller vouches for it.
    let format = unsafe { c_text(format) };
    let count = core::cell::Cell::new(0);
    let is_sent = Ring::output().send(Kind::Printf, |fields| {
        // SAFETY: the caller vouches for them.
        count.set(unsafe { pack(format, Arguments(arguments.cast()), fields) });
    });
    if is_sent { count.get() } else { -1 }
}

/// # Safety
/// `arguments` match `format`.
#[cold]
unsafe fn pack(format: &[u8], mut arguments: Arguments, fields: &mut Fields) -> i32 {
    fields.text(format);
    let mut count = 0;
    for conversion in conversions(format) {
        // SAFETY: each value is taken as the type that its conversion names.
        unsafe {
            let mut star = 0;
            for _ in 0..conversion.stars {
                star = arguments.take::<u32>();
                fields.number(star.into());
            }
            match conversion.argument {
                Argument::None => continue,
                Argument::Int => fields.number(arguments.take::<u32>().into()),
                Argument::Long | Argument::Double => fields.number(arguments.take()),
                Argument::Text => {
                    // With a precision, the text need not end in a zero.
                    let limit = match conversion.precision {
                        Precision::Fixed(bytes) => bytes,
                        Precision::Star if star.cast_signed() >= 0 => star as usize,
                        _ => usize::MAX,
                    };
                    let text: *const c_char = arguments.take();
                    fields.text(if text.is_null() { b"(null)" } else { c_text_up_to(text, limit) });
                }
            }
        }
        count += 1 + conversion.stars as i32;
    }
    count
}
