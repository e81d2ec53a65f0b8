//! The blocks that a program has allocated itself, so that a bad free can be explained.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use ferry_plugin::{DeviceAddr, MemoryKind};

use crate::Allocation;

const REMEMBERED_FREES: usize = 64;
/// A freed block up to this size is not reused while it is remembered, so that a second free of it
/// cannot hit its next owner.
const HELD_BACK_BYTES: usize = 64 << 10;

/// The program's own blocks on one device.
#[derive(Default)]
pub struct Ledger {
    live: BTreeMap<DeviceAddr, Allocation>,
    /// Oldest first: those that were given back, and those that are held back.
    freed: [VecDeque<Allocation>; 2],
}

impl Ledger {
    pub fn add(&mut self, block: Allocation) {
        self.live.insert(block.address, block);
    }

    pub fn is_live(&self, address: DeviceAddr) -> bool {
        self.live.contains_key(&address)
    }

    /// Notes a free. The result is the block, and the one to give back now: an older one or none if
    /// this `may_wait` and is small.
    pub fn remove(
        &mut self,
        address: DeviceAddr,
        may_wait: bool,
    ) -> Result<(Allocation, Option<Allocation>), FreeMistake> {
        let block = self.live.remove(&address).ok_or_else(|| self.explain(address))?;
        let hold_back = may_wait && block.bytes <= HELD_BACK_BYTES;
        let freed = &mut self.freed[usize::from(hold_back)];
        freed.push_back(block);
        let forgotten = if freed.len() > REMEMBERED_FREES { freed.pop_front() } else { None };
        Ok((block, if hold_back { forgotten } else { Some(block) }))
    }

    /// The live block that holds `address`.
    pub fn holding(&self, address: DeviceAddr) -> Option<&Allocation> {
        let (_, block) = self.live.range(..=address).next_back()?;
        (address - block.address < block.bytes).then_some(block)
    }

    fn explain(&self, address: DeviceAddr) -> FreeMistake {
        if let Some(block) = self.holding(address) {
            return FreeMistake::Inside(*block);
        }
        let freed = self.freed.iter().flatten().rev().find(|block| block.address == address);
        freed.copied().map_or(FreeMistake::Foreign, FreeMistake::Twice)
    }
}

/// A free of an address that is not a live allocation of that device.
#[derive(Clone, Debug)]
pub struct FreeError {
    /// The address.
    pub address: DeviceAddr,
    pub(crate) device: usize,
    pub(crate) mistake: FreeMistake,
}

#[derive(Clone, Copy, Debug)]
pub enum FreeMistake {
    Twice(Allocation),
    Inside(Allocation),
    OtherDevice(usize),
    OtherKind(Allocation),
    Foreign,
}

impl FreeError {
    /// Whether the address is known to have been freed before.
    pub fn is_double_free(&self) -> bool {
        matches!(self.mistake, FreeMistake::Twice(_))
    }
}

impl fmt::Display for FreeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot free {} on device {}: ", self.address, self.device)?;
        match self.mistake {
            FreeMistake::Twice(block) => write!(
                f,
                "double free; these {} bytes were already freed\nhelp: free each allocation once",
                block.bytes
            ),
            FreeMistake::Inside(block) => write!(
                f,
                "it lies {} bytes into the allocation at {}\nhelp: pass the allocation's own address",
                self.address - block.address,
                block.address
            ),
            FreeMistake::OtherDevice(owner) => {
                write!(f, "it was allocated on device {owner}\nhelp: pass that device number")
            }
            FreeMistake::OtherKind(block) => {
                let (what, routine) = match block.kind {
                    MemoryKind::Host => ("pinned host", "llvm_omp_target_free_host"),
                    MemoryKind::Shared => ("managed", "llvm_omp_target_free_shared"),
                    _ => ("device", "omp_target_free"),
                };
                write!(f, "it is {what} memory\nhelp: free it with `{routine}`")
            }
            FreeMistake::Foreign => f.write_str(
                "it was not allocated by omp_target_alloc, or was freed long ago\n\
                 help: release mapped data with `target exit data`, and host memory with `free`",
            ),
        }
    }
}
