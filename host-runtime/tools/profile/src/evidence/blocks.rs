//! The mapped and explicit memory that is large enough for advice.

use std::collections::BTreeMap;

use ferry_runtime::plugin::DeviceAddr;
use ferry_runtime::{Device, Transfer};

/// By device number and address.
#[derive(Default)]
pub struct Blocks(BTreeMap<(usize, DeviceAddr), Block>);

pub struct Block {
    pub start: DeviceAddr,
    bytes: usize,
    pub reach: Reach,
    /// Whether something has been copied to it.
    pub has_contents: bool,
    /// What to read back when it is unmapped.
    pub to_read_back: Option<Transfer>,
}

/// Who can get at a block without being given it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Nobody,
    Kernels,
    /// The program has its address, and may hand that to a library.
    Anyone,
}

impl Blocks {
    pub fn insert(&mut self, device: &Device, start: DeviceAddr, bytes: usize, reach: Reach) {
        let block = Block { start, bytes, reach, has_contents: false, to_read_back: None };
        self.0.insert((device.number(), start), block);
    }

    /// Tells whether there was one at `start`.
    pub fn remove(&mut self, device: &Device, start: DeviceAddr) -> bool {
        self.0.remove(&(device.number(), start)).is_some()
    }

    pub fn holding(&mut self, device: &Device, address: DeviceAddr) -> Option<&mut Block> {
        let device = device.number();
        let mut before = self.0.range_mut((device, DeviceAddr::NULL)..=(device, address));
        before.next_back().map(|(_, block)| block).filter(|it| address - it.start < it.bytes)
    }
}
