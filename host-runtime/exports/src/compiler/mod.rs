//! Reads what compiled code passes. Every layout of every compiler release is in this module.

mod clauses;
mod kernel_call;
mod labels;
mod registration;
mod strided;

pub use clauses::Clauses;
pub use kernel_call::{NO_TEAMS, is_nowait, read_launch};
pub use labels::{complete_labels, location};
pub use registration::read_library;

/// A C array, which may be null if it is empty.
///
/// # Safety
/// Unless `first` is null, it has `length` elements for as long as the slice is used.
#[inline]
pub unsafe fn slice<'a, T>(first: *const T, length: usize) -> &'a [T] {
    // SAFETY: the same contract.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, length) } }
}

/// A C count, of which a negative one means none.
#[inline]
pub fn count(count: i32) -> usize {
    count.try_into().unwrap_or(0)
}
