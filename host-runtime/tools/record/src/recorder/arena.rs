//! The memory of a device that is being recorded.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use ferry_runtime::mapping::Mapping;
use ferry_runtime::plugin::{self, DeviceAddr, MemoryKind, Reservation};
use ferry_runtime::{Allocation, Device, PluginKind, Purpose};

use super::layout::Layout;
use crate::arena::backed_bytes;
use crate::memory::{Memory, is_cpu};
use crate::unsaved::{Unsaved, UnsavedKind};
use crate::{Source, Variable, VariableKind};

/// LLVM's snapshots end at a multiple of this.
const SNAPSHOT_MULTIPLE: usize = 16;

pub struct Arena {
    device: &'static Device,
    driver: Arc<dyn plugin::Device>,
    reservation: Box<dyn Reservation>,
    bytes: usize,
    layout: Layout,
    /// No block has ever reached beyond this.
    high_water: usize,
    blocks: BTreeMap<usize, Allocation>,
    /// Blocks that the host must reach too, which it cannot in a GPU's arena.
    outside: BTreeMap<DeviceAddr, usize>,
}

impl Arena {
    /// Takes any addresses if those at `base`, or else LLVM's, are not free.
    pub fn new(
        device: &'static Device,
        driver: &Arc<dyn plugin::Device>,
        base: Option<DeviceAddr>,
        bytes: usize,
    ) -> plugin::Result<Self> {
        let usual = match device.kind() {
            PluginKind::Amdgpu => 0x1534_f7e0_0000,
            _ => 0x1539_4000_0000,
        };
        Ok(Self {
            device,
            driver: Arc::clone(driver),
            reservation: driver.reserve(base.unwrap_or(DeviceAddr(usual)), bytes)?,
            bytes,
            layout: Layout::default(),
            high_water: 0,
            blocks: BTreeMap::new(),
            outside: BTreeMap::new(),
        })
    }

    pub fn base(&self) -> DeviceAddr {
        self.reservation.base()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn range(&self) -> Range<DeviceAddr> {
        self.base()..self.base() + self.bytes
    }

    pub fn allocate(
        &mut self,
        request: &Allocation,
        memory: &mut Memory,
    ) -> plugin::Result<DeviceAddr> {
        let bytes = request.bytes;
        if request.kind != MemoryKind::Device && !is_cpu(self.device) {
            let address = self.driver.allocate(bytes, request.kind)?;
            self.outside.insert(address, bytes);
            return Ok(address);
        }
        let offset = self.layout.take(bytes, self.bytes).ok_or_else(|| self.exhausted(request))?;
        self.prepare(offset, bytes, memory)
            .inspect_err(|_| self.layout.give_back(offset, bytes))?;
        self.blocks.insert(offset, *request);
        Ok(self.base() + offset)
    }

    /// Gives a new block memory, and wipes what an earlier one left there: replay would take a
    /// dead pointer for a live one.
    fn prepare(&mut self, offset: usize, bytes: usize, memory: &mut Memory) -> plugin::Result<()> {
        let (end, used_before) = (offset + bytes, self.high_water);
        if backed_bytes(end, self.bytes) > backed_bytes(used_before, self.bytes) {
            self.reservation.commit(backed_bytes(end, self.bytes))?;
        }
        self.high_water = used_before.max(end);
        match used_before.min(end).saturating_sub(offset) {
            0 => Ok(()),
            // SAFETY: the block has memory, and nobody has it yet.
            reused => unsafe { memory.zero(self.base() + offset, reused) },
        }
    }

    fn exhausted(&self, request: &Allocation) -> plugin::Error {
        let used: usize = self.blocks.values().map(|block| block.bytes).sum();
        plugin::Error::Driver(format!(
            "run out of record replay memory: {} needs {} bytes, and {used} of {} are in use\n\
             help: raise LIBOMPTARGET_RECORD_MEMSIZE; only the part in use takes memory",
            request.variable.quoted(),
            request.bytes,
            self.bytes
        ))
    }

    /// # Safety
    /// `block` is a live result of [`Arena::allocate`], and no work uses it.
    pub unsafe fn free(&mut self, block: &Allocation) -> plugin::Result<()> {
        if self.outside.remove(&block.address).is_some() {
            // SAFETY: it came from the driver.
            return unsafe { self.driver.free(block.address, block.bytes, block.kind) };
        }
        let offset = block.address - self.base();
        if let Some(block) = self.blocks.remove(&offset) {
            self.layout.give_back(offset, block.bytes);
        }
        Ok(())
    }

    /// The bytes from the base to the end of the last block.
    pub fn snapshot_bytes(&self) -> usize {
        let end = self.blocks.last_key_value().map_or(0, |(offset, block)| offset + block.bytes);
        end.next_multiple_of(SNAPSHOT_MULTIPLE).min(self.bytes)
    }

    pub fn variables(&self) -> Vec<Variable> {
        // A mapping may start a little way into its block, to stay aligned as it is on the host.
        let describe = |it: &Mapping| Some((it.allocation()?.0, (it.device, it.mapped_at)));
        let mappings: HashMap<_, _> =
            self.device.table().describe_all(describe).into_iter().flatten().collect();
        let variable = |(&start, block): (&usize, &Allocation)| {
            let mapping = mappings.get(&(self.base() + start));
            let offset = mapping.map_or(start, |&(address, _)| address - self.base());
            Variable {
                name: block.variable.is_known().then(|| block.variable.expression.to_owned()),
                kind: match block.purpose {
                    Purpose::Mapping => VariableKind::Mapped,
                    Purpose::Private => VariableKind::Private,
                    Purpose::Scratch => VariableKind::Scratch,
                    _ => VariableKind::Explicit,
                },
                offset,
                bytes: start + block.bytes - offset,
                mapped_at: mapping.and_then(|(_, location)| Source::of(location)),
            }
        };
        self.blocks.iter().map(variable).collect()
    }

    /// The blocks that a snapshot leaves out.
    pub fn unsaved(&self) -> impl Iterator<Item = Unsaved> {
        let range = |(start, &bytes): (&DeviceAddr, &usize)| *start..*start + bytes;
        self.outside.iter().map(range).map(|range| Unsaved::new(UnsavedKind::Host, range))
    }
}
