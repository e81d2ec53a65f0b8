//! Gives the virtual GPU memory that the checker knows.

use std::sync::Arc;

use ferry_runtime::plugin::{self, DeviceAddr, MemoryKind};
use ferry_runtime::{Allocation, Device, Interceptor, PluginKind, Purpose, Result};

use crate::checker::checker;
use crate::host::Construct;
use crate::memory::Storage;
use crate::memory::state::{UNSET, VALID};
use crate::place::Place;

/// Takes over the memory of each virtual GPU.
pub fn intercept(
    device: &'static Device,
    _: &Arc<dyn plugin::Device>,
) -> Result<Option<Box<dyn Interceptor>>> {
    if device.kind() != PluginKind::Vgpu {
        return Ok(None);
    }
    checker().host.devices.insert(device.number(), Construct::default());
    Ok(Some(Box::new(Allocator(device.number()))))
}

struct Allocator(usize);

impl Interceptor for Allocator {
    fn allocate(&self, request: &Allocation) -> plugin::Result<DeviceAddr> {
        let (storage, state) = match request.purpose {
            Purpose::Mapping => (Storage::Mapped, UNSET),
            Purpose::Private => (Storage::Private, VALID),
            // The host writes other kinds of memory directly.
            Purpose::Explicit if request.kind == MemoryKind::Device => (Storage::Explicit, UNSET),
            Purpose::Explicit => (Storage::Explicit, VALID),
            _ => (Storage::Scratch, VALID),
        };
        let habit = (storage != Storage::Explicit).then_some((request.host.0, request.bytes));
        let memory = &mut checker().memory;
        let block = memory
            .allocate(storage, request.bytes, state, habit)
            .ok_or(plugin::Error::OutOfMemory)?;
        Ok(DeviceAddr(block.subject.extent.start as u64))
    }

    unsafe fn free(&self, allocation: &Allocation) -> plugin::Result<()> {
        let checker = &mut *checker();
        let place = checker.host.devices.get_mut(&self.0).and_then(|it| it.freeing.take());
        checker.memory.free(
            allocation.address.on_host().0,
            allocation.bytes,
            place.unwrap_or(Place::Unknown),
        );
        Ok(())
    }
}
