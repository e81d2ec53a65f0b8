//! Ranges of addresses.

use std::ops::Range;

use ferry_runtime::plugin::DeviceAddr;

/// The `bytes` from `address` on, as far as there are addresses.
pub fn extent(address: DeviceAddr, bytes: usize) -> Range<usize> {
    address.on_host().0..address.on_host().0.saturating_add(bytes)
}

/// What both hold, which may be empty.
pub fn overlap(one: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    let start = one.start.max(other.start);
    start..one.end.min(other.end).max(start)
}
