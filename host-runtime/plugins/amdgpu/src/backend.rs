//! A GPU as the common code drives it.

use std::sync::Arc;

use ferry_plugin::{
    DeviceAddr, HostAddr, Image, MemoryKind, Module, NativeHandles, Reservation, Result,
};
use ferry_plugin_common::{Backend, Direction, Process, Reserved};

use crate::api::hsa_agent_t;
use crate::discovery::Card;
use crate::gpu::Gpu;
use crate::locks::Audience;
use crate::module::HsaModule;
use crate::stream::HsaStream;

impl Backend for Gpu {
    type Stream = HsaStream;

    fn process(&self) -> &Process {
        &self.agent.runtime.process
    }

    fn load(self: &Arc<Self>, image: &Image<'_>) -> Result<Box<dyn Module>> {
        Ok(Box::new(HsaModule::load(self, image)?))
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        self.agent.allocate(bytes, kind)
    }

    unsafe fn free(&self, address: DeviceAddr, _kind: MemoryKind) -> Result<()> {
        // SAFETY: the two contracts are the same.
        unsafe { self.agent.free(address) }
    }

    fn create_stream(self: &Arc<Self>) -> Result<HsaStream> {
        self.agent.check_usable().map(|()| HsaStream::new(self))
    }

    fn stages(&self, _direction: Direction, bytes: usize) -> bool {
        bytes <= self.settings.max_staged_bytes
    }

    unsafe fn pin(&self, host: HostAddr, bytes: usize) -> Result<DeviceAddr> {
        // SAFETY: the two contracts are the same.
        unsafe { self.agent.lock(host, bytes, Audience::AllGpus) }
    }

    unsafe fn unpin(&self, host: HostAddr) -> Result<()> {
        // SAFETY: the two contracts are the same.
        unsafe { self.agent.unlock(host) }
    }

    fn reserve(&self, base: DeviceAddr, bytes: usize) -> Result<Box<dyn Reservation>> {
        Reserved::boxed(&self.agent, base, bytes)
    }

    /// The runtime may choose the copy engine of either GPU, so each must reach the other.
    fn reaches_peer(&self, peer: usize) -> bool {
        let reaches = |from: hsa_agent_t, card: &Card| {
            card.reachable_from.iter().any(|agent| agent.handle == from.handle)
        };
        let (ours, theirs) = (self.agent.card(), self.agent.cards.get(peer));
        theirs.is_some_and(|theirs| reaches(ours.agent, theirs) && reaches(theirs.agent, ours))
    }

    fn native_handles(&self) -> NativeHandles {
        NativeHandles { device: self.agent.card().agent.handle as usize, ..Default::default() }
    }
}
