//! Which host memory a device can reach directly.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use ferry_plugin::{DeviceAddr, HostAddr};

use crate::HostBuffer;

/// Ranges that never overlap, by their start: the size, and the device's name for the start.
#[derive(Default)]
pub(crate) struct PinnedRanges(RwLock<BTreeMap<HostAddr, (usize, DeviceAddr)>>);

impl PinnedRanges {
    pub(crate) fn insert(&self, host: HostAddr, bytes: usize, device: DeviceAddr) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(host, (bytes, device));
    }

    pub(crate) fn remove(&self, host: HostAddr) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).remove(&host);
    }

    /// Cuts a range where pinned ones start and end, and returns the first piece with its size.
    /// Drivers refuse a copy that is only partly pinned.
    pub(crate) fn first_piece(&self, address: HostAddr, bytes: usize) -> (HostBuffer, usize) {
        let ranges = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if let Some((&start, &(size, device))) = ranges.range(..=address).next_back()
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
        ranges.insert(HostAddr(100), 50, DeviceAddr(1000));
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
