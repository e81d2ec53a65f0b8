//! Gives the virtual GPU memory that the checker knows.

use ferry_runtime::plugin::{self, DeviceAddr, MemoryKind};
use ferry_runtime::{Allocation, Interceptor, Purpose};

use crate::checker::checker;
use crate::memory::Storage;
use crate::memory::state::{UNSET, VALID};
use crate::position::Position;

pub struct Allocator;

impl Interceptor for Allocator {
    fn is_exclusive(&self) -> bool {
        false
    }

    fn allocate(&self, request: &Allocation) -> plugin::Result<DeviceAddr> {
        let (storage, state) = match request.purpose {
            Purpose::Mapping => (Storage::Mapped, UNSET),
            Purpose::Private => (Storage::Private, VALID),
            // The host writes other kinds of memory directly.
            Purpose::Explicit if request.kind == MemoryKind::Device => (Storage::Explicit, UNSET),
            Purpose::Explicit => (Storage::Explicit, VALID),
            _ => (Storage::Scratch, VALID),
        };
        let host_key = (storage != Storage::Explicit).then_some((request.host.0, request.bytes));
        let memory = &mut checker().memory;
        let block = memory
            .allocate(storage, request.bytes, state, host_key)
            .ok_or(plugin::Error::OutOfMemory)?;
        Ok(DeviceAddr(block.subject.extent.start as u64))
    }

    unsafe fn free(&self, allocation: &Allocation) -> plugin::Result<()> {
        checker().memory.free(allocation.address.on_host().0, allocation.bytes, Position::Unknown);
        Ok(())
    }
}
