//! A GPU as the common code drives it.

use std::sync::Arc;

use ferry_plugin::{
    DeviceAddr, HostAddr, Image, Limit, MemoryKind, Module, NativeHandles, Reservation, Result,
};
use ferry_plugin_common::{Backend, Direction, Process, Reserved};

use crate::gpu::Gpu;
use crate::module::CudaModule;
use crate::stream::CudaStream;

/// The driver sends this much pageable memory along with the command, and returns at once.
const INLINE_COPY_BYTES: usize = 64 << 10;

/// Beyond this the driver's own staging, which overlaps its two halves, is worth blocking for.
const STAGED_COPY_BYTES: usize = 1 << 20;

impl Backend for Gpu {
    type Stream = CudaStream;

    fn process(&self) -> &Process {
        &self.context.driver.process
    }

    fn set_limit(&self, limit: Limit, bytes: u64) -> Result<()> {
        crate::gpu::set_limit(&self.context, limit, bytes)
    }

    fn load(self: &Arc<Self>, image: &Image<'_>) -> Result<Box<dyn Module>> {
        Ok(Box::new(CudaModule::load(self, image)?))
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        self.context.allocate(bytes, kind)
    }

    unsafe fn free(&self, address: DeviceAddr, kind: MemoryKind) -> Result<()> {
        // SAFETY: the two contracts are the same.
        unsafe { self.context.free(address, kind) }
    }

    fn create_stream(self: &Arc<Self>) -> Result<CudaStream> {
        CudaStream::new(self)
    }

    fn stages(&self, direction: Direction, bytes: usize) -> bool {
        bytes <= STAGED_COPY_BYTES && (direction == Direction::ToHost || bytes > INLINE_COPY_BYTES)
    }

    unsafe fn pin(&self, host: HostAddr, bytes: usize) -> Result<DeviceAddr> {
        // SAFETY: the two contracts are the same.
        unsafe { self.context.pin(host, bytes) }
    }

    unsafe fn unpin(&self, host: HostAddr) -> Result<()> {
        // SAFETY: the two contracts are the same.
        unsafe { self.context.unpin(host) }
    }

    fn reserve(&self, base: DeviceAddr, bytes: usize) -> Result<Box<dyn Reservation>> {
        Reserved::boxed(&self.context, base, bytes)
    }

    fn reaches_peer(&self, peer: usize) -> bool {
        self.has_peer(peer)
    }

    fn native_handles(&self) -> NativeHandles {
        NativeHandles {
            platform: 0,
            device: self.card.handle as usize,
            context: self.context.raw().expose_provenance(),
        }
    }
}
