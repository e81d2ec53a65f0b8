//! Texts that compiled code passes, as slices.

use core::ffi::c_char;
use core::slice;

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
///
/// # Safety
/// `text` is null, or readable up to a zero or for `limit` bytes, and outlives the result.
pub unsafe fn c_text_up_to<'a>(text: *const c_char, limit: usize) -> &'a [u8] {
    if text.is_null() {
        return b"";
    }
    // SAFETY: the caller vouches for the bytes up to the first zero, where the search ends.
    let length = (0..limit).find(|&index| unsafe { *text.add(index) } == 0).unwrap_or(limit);
    // SAFETY: these have just been read.
    unsafe { slice::from_raw_parts(text.cast(), length) }
}
