//! The little of C's and C++'s libraries that kernels commonly use.

#[cfg(target_arch = "amdgpu")]
mod printf;
mod string;

use core::ffi::c_char;
use core::slice;

use ferry_abi::extension::record::Problem;
#[cfg(target_arch = "amdgpu")]
use printf::vprintf;

use super::debug::report::{self, Report};

#[cfg(target_arch = "nvptx64")]
unsafe extern "C" {
    fn vprintf(format: *const c_char, arguments: *const u8) -> i32;
}

/// The bytes of a C string; none for null.
///
/// # Safety
/// `text` is null, or a C string that outlives the result.
#[cold]
pub unsafe fn c_text<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: passed on from the caller.
    unsafe { c_text_up_to(text, usize::MAX) }
}

/// As [`c_text`], but reads at most `limit` bytes.
unsafe fn c_text_up_to<'a>(text: *const c_char, limit: usize) -> &'a [u8] {
    if text.is_null() {
        return b"";
    }
    let mut length = 0;
    // SAFETY: the bytes before the terminator are readable.
    unsafe {
        while length < limit && *text.add(length) != 0 {
            length += 1;
        }
        slice::from_raw_parts(text.cast(), length)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn puts(text: *const c_char) -> i32 {
    trace!();
    // SAFETY: the format takes one C string.
    unsafe { vprintf(c"%s\n".as_ptr(), (&raw const text).cast()) }
}

#[unsafe(no_mangle)]
extern "C" fn putchar(character: i32) -> i32 {
    trace!();
    // SAFETY: the format takes one `int`.
    unsafe { vprintf(c"%c".as_ptr(), (&raw const character).cast()) };
    character
}

/// The program's own `assert`, which needs no debug bit.
#[unsafe(no_mangle)]
#[cold]
unsafe extern "C" fn __assert_fail(
    expression: *const c_char,
    file: *const c_char,
    line: u32,
    function: *const c_char,
) -> ! {
    trace!();
    // SAFETY: `assert` passes C strings.
    unsafe { report::fail_assertion(c_text(expression), c_text(file), line, c_text(function)) }
}

#[cold]
fn stop(reason: &str) -> ! {
    Report::about(Problem::Stop, reason.as_bytes()).fail()
}

forward! {
    fn abort() -> ! = stop("a kernel called `abort`");
    fn exit(_status: i32) -> ! = stop("a kernel called `exit`");
    fn __cxa_pure_virtual() -> ! = stop("a kernel called a pure virtual function");
    fn __cxa_deleted_virtual() -> ! = stop("a kernel called a deleted virtual function");
}
