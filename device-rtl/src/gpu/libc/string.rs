//! `string.h`. The GPU back ends expand copies and fills in line, so none of these calls itself.

use core::ffi::c_char;

use crate::gpu::text::c_text_up_to;

/// # Safety
/// Both are readable for `limit` bytes, or up to a zero if they are `text`.
unsafe fn compare(left: *const u8, right: *const u8, limit: usize, text: bool) -> i32 {
    for index in 0..limit {
        // SAFETY: the caller vouches for them.
        let (left, right) = unsafe { (*left.add(index), *right.add(index)) };
        if left != right || (text && left == 0) {
            return i32::from(left) - i32::from(right);
        }
    }
    0
}

c_functions! {
    fn memcpy(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8 {
        to.copy_from_nonoverlapping(from, bytes);
        to
    }

    fn memmove(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8 {
        to.copy_from(from, bytes);
        to
    }

    fn memset(to: *mut u8, value: i32, bytes: usize) -> *mut u8 {
        to.write_bytes(value as u8, bytes);
        to
    }

    fn memcmp(left: *const u8, right: *const u8, bytes: usize) -> i32 {
        compare(left, right, bytes, false)
    }

    fn strcmp(left: *const u8, right: *const u8) -> i32 {
        compare(left, right, usize::MAX, true)
    }

    fn strncmp(left: *const u8, right: *const u8, limit: usize) -> i32 {
        compare(left, right, limit, true)
    }

    fn strlen(text: *const c_char) -> usize {
        c_text_up_to(text, usize::MAX).len()
    }

    fn strnlen(text: *const c_char, limit: usize) -> usize {
        c_text_up_to(text, limit).len()
    }

    fn memchr(start: *const u8, wanted: i32, bytes: usize) -> *const u8 {
        (0..bytes).map(|index| start.add(index)).find(|&at| *at == wanted as u8).unwrap_or_default()
    }

    fn strchr(text: *const c_char, wanted: i32) -> *const u8 {
        memchr(text.cast(), wanted, strlen(text) + 1)
    }

    fn strcat(to: *mut c_char, from: *const c_char) -> *mut c_char {
        strcpy(to.add(strlen(to)), from);
        to
    }

    fn strcpy(to: *mut c_char, from: *const c_char) -> *mut c_char {
        to.copy_from_nonoverlapping(from, c_text_up_to(from, usize::MAX).len() + 1);
        to
    }

    fn strncpy(to: *mut c_char, from: *const c_char, bytes: usize) -> *mut c_char {
        let length = c_text_up_to(from, bytes).len();
        to.copy_from_nonoverlapping(from, length);
        to.add(length).write_bytes(0, bytes - length);
        to
    }
}
