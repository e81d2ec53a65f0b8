//! Which host memory a device can reach directly.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use ferry_plugin::{DeviceAddr, HostAddr};

use crate::HostBuffer;

/// Ranges that never overlap, by their start.
#[derive(Default)]
pub(crate) struct PinnedRanges(RwLock<BTreeMap<HostAddr, Pinned>>);

#[derive(Clone, Copy)]
struct Pinned {
    bytes: usize,
    /// The device's name for the start.
    device: DeviceAddr,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Allocated,
    /// The program's own memory.
    Locked,
}

impl PinnedRanges {
    pub(crate) fn insert(&self, host: HostAddr, bytes: usize, device: DeviceAddr, origin: Origin) {
        let mut ranges = self.0.write().unwrap_or_else(PoisonError::into_inner);
        ranges.insert(host, Pinned { bytes, device, origin });
    }

    /// Whether there was such a range at `host`.
    pub(crate) fn remove(&self, host: HostAddr, origin: Origin) -> bool {
        let mut ranges = self.0.write().unwrap_or_else(PoisonError::into_inner);
        ranges.extract_if(host..=host, |_, range| range.origin == origin).next().is_some()
    }

    /// Cuts a range where pinned ones start and end, and returns the first piece with its size.
    /// Drivers refuse a copy that is only partly pinned.
    pub(crate) fn first_piece(&self, address: HostAddr, bytes: usize) -> (HostBuffer, usize) {
        let ranges = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if let Some((&start, &Pinned { bytes: size, device, .. })) =
            ranges.range(..=address).next_back()
            && address - start < size
        {
            let offset = address - start;
            let buffer = HostBuffer { address, pinned_at: Some(device + offset) };
            return (buffer, bytes.min(size - offset));
        }
        let gap = ranges.range(address..).next().map_or(bytes, |(&start, _)| start - address);
        (HostBuffer { address, pinned_at: None }, bytes.min(gap))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_cut_at_both_ends_of_a_pinned_range() {
        let ranges = PinnedRanges::default();
        ranges.insert(HostAddr(100), 50, DeviceAddr(1000), Origin::Locked);
        let piece = |address, bytes| {
            let (buffer, bytes) = ranges.first_piece(HostAddr(address), bytes);
            (buffer.pinned_at.map(|device| device.0), bytes)
        };
        assert_eq!(piece(90, 5), (None, 5));
        assert_eq!(piece(90, 100), (None, 10));
        assert_eq!(piece(110, 100), (Some(1010), 40));
        assert_eq!(piece(150, 100), (None, 100));
    }
}
