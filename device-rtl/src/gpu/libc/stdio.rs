//! Output to `stdout` and `stderr`. The arguments go to the host, whose C library formats them.
//!
//! NVIDIA's driver has a `vprintf`, but it lacks `%zu`, `%hhd` and `*` precisions, and stops at 32
//! arguments. Ours takes its place, so that kernels print the same everywhere.

use core::cell::Cell;
use core::ffi::c_char;
use core::slice;

use ferry_abi::extension::printf::{Argument, Precision, conversions};
use ferry_abi::extension::record::{Kind, STDERR, STDOUT};

use crate::arch;
use crate::gpu::ring::{Fields, Ring};
use crate::gpu::text::{c_text, c_text_up_to};

/// A `FILE *`: one of the two below, or the host's own, which a `target` region captures.
type Stream = *const u8;

const EOF: i32 = -1;

#[unsafe(export_name = "stdout")]
static mut STANDARD_OUTPUT: Stream = STDOUT as _;
#[unsafe(export_name = "stderr")]
static mut STANDARD_ERROR: Stream = STDERR as _;

/// What a `va_list` points to: values of 4 or 8 bytes, in order.
struct Arguments(*const u8);

impl Arguments {
    /// # Safety
    /// The next argument is a `T`.
    unsafe fn take<T>(&mut self) -> T {
        let alignment = if arch::PADS_ARGUMENTS { size_of::<T>() } else { 1 };
        let next = self.0.map_addr(|at| at.next_multiple_of(alignment)).cast::<T>();
        self.0 = next.wrapping_add(1).cast();
        // SAFETY: the caller vouches for it.
        unsafe { next.read_unaligned() }
    }
}

c_functions! {
    fn vprintf(format: *const c_char, arguments: *const u8) -> i32 {
        print(STDOUT as _, format, arguments)
    }

    fn vfprintf(stream: Stream, format: *const c_char, arguments: *const u8) -> i32 {
        print(stream, format, arguments)
    }

    fn puts(text: *const c_char) -> i32 {
        print(STDOUT as _, c"%s\n".as_ptr(), (&raw const text).cast())
    }

    fn fputs(text: *const c_char, stream: Stream) -> i32 {
        if write(stream, c_text(text)) { 0 } else { EOF }
    }

    fn fwrite(items: *const u8, size: usize, count: usize, stream: Stream) -> usize {
        let bytes = size.wrapping_mul(count);
        if bytes != 0 && write(stream, slice::from_raw_parts(items, bytes)) { count } else { 0 }
    }
}

forward! {
    fn putchar(character: i32) -> i32 = put(STDOUT as _, character as u8);
    fn putc(character: i32, stream: Stream) -> i32 = put(stream, character as u8);
    fn fputc(character: i32, stream: Stream) -> i32 = put(stream, character as u8);
    /// The host flushes all output when the kernel ends.
    fn fflush(_stream: Stream) -> i32 = 0;
}

fn put(stream: Stream, byte: u8) -> i32 {
    if write(stream, &[byte]) { byte.into() } else { EOF }
}

/// Says whether the bytes fitted the buffer.
#[cold]
fn write(stream: Stream, bytes: &[u8]) -> bool {
    Ring::output().send(Kind::Write, |fields| {
        fields.number(stream.addr() as u64);
        fields.text(bytes);
    })
}

/// Returns the number of arguments, as CUDA's `printf` does, or -1 if the output was dropped.
///
/// # Safety
/// `format` is a C string, and `arguments` match it.
#[cold]
unsafe fn print(stream: Stream, format: *const c_char, arguments: *const u8) -> i32 {
    // SAFETY: the caller vouches for it.
    let format = unsafe { c_text(format) };
    let count = Cell::new(0);
    let is_sent = Ring::output().send(Kind::Fprintf, |fields| {
        fields.number(stream.addr() as u64);
        // SAFETY: the caller vouches for them.
        count.set(unsafe { pack(format, Arguments(arguments), fields) });
    });
    if is_sent { count.get() } else { EOF }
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
