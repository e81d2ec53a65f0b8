//! A GPU as the common code drives it.

use std::sync::Arc;

use ferry_plugin::{
    DeviceAddr, Error, HostAddr, Image, MemoryKind, Module, NativeHandles, Reservation, Result,
};
use ferry_plugin_common::{Backend, Direction, Process, Reserved};

use crate::gpu::Gpu;
use crate::module::ZeModule;
use crate::stream::ZeStream;

/// Beyond this it is cheaper to let the driver map the program's memory for the copy.
const STAGED_COPY_BYTES: usize = 1 << 20;

fn no_pinning() -> Error {
    Error::Unsupported(
        "Level Zero cannot pin the program's own memory\n\
         help: allocate it with `llvm_omp_target_alloc_host`"
            .to_owned(),
    )
}

impl Backend for Gpu {
    type Stream = ZeStream;

    fn process(&self) -> &Process {
        &self.session.process
    }

    fn load(self: &Arc<Self>, image: &Image<'_>) -> Result<Box<dyn Module>> {
        Ok(Box::new(ZeModule::load(&self.session, image)?))
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        self.session.allocate(bytes, kind)
    }

    unsafe fn free(&self, address: DeviceAddr, _kind: MemoryKind) -> Result<()> {
        // SAFETY: the two contracts are the same.
        unsafe { self.session.free(address) }
    }

    fn create_stream(self: &Arc<Self>) -> Result<ZeStream> {
        ZeStream::new(self)
    }

    fn stages(&self, _direction: Direction, bytes: usize) -> bool {
        bytes <= STAGED_COPY_BYTES
    }

    unsafe fn pin(&self, _host: HostAddr, _bytes: usize) -> Result<DeviceAddr> {
        Err(no_pinning())
    }

    unsafe fn unpin(&self, _host: HostAddr) -> Result<()> {
        Err(no_pinning())
    }

    fn reserve(&self, base: DeviceAddr, bytes: usize) -> Result<Box<dyn Reservation>> {
        Reserved::boxed(&self.session, base, bytes)
    }

    fn reaches_peer(&self, peer: usize) -> bool {
        self.peers.get(peer) == Some(&true)
    }

    fn native_handles(&self) -> NativeHandles {
        let card = &self.session.card;
        let context = self.session.context();
        NativeHandles { platform: card.driver.handle, device: card.handle, context }
    }
}
