//! A [`Device`] made from a [`Backend`].

use std::sync::Arc;

use ferry_plugin::{
    Device, DeviceAddr, HostAddr, Image, Limit, MemoryKind, Module, NativeHandles, Queue,
    Reservation, Result,
};

use crate::Backend;
use crate::pinned::Origin;
use crate::queue::GpuQueue;
use crate::shared::Shared;

/// A started GPU.
pub struct GpuDevice<B: Backend>(Arc<Shared<B>>);

impl<B: Backend> GpuDevice<B> {
    /// The device that `backend` drives.
    pub fn boxed(backend: B) -> Box<dyn Device> {
        Box::new(Self(Arc::new(Shared::new(backend))))
    }

    fn explained<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.0.suspects.explain(None, error))
    }
}

impl<B: Backend> Device for GpuDevice<B> {
    fn load(&self, image: &Image<'_>) -> Result<Box<dyn Module>> {
        self.explained(self.0.backend.load(image))
    }

    fn set_limit(&self, limit: Limit, bytes: u64) -> Result<()> {
        self.0.backend.set_limit(limit, bytes)
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        let address = self.explained(self.0.backend.allocate(bytes, kind))?;
        if kind != MemoryKind::Device {
            self.0.pinned.insert(address.on_host(), bytes, address, Origin::Allocated);
        }
        Ok(address)
    }

    unsafe fn free(&self, address: DeviceAddr, _bytes: usize, kind: MemoryKind) -> Result<()> {
        if kind != MemoryKind::Device {
            self.0.pinned.remove(address.on_host(), Origin::Allocated);
        }
        // SAFETY: the two contracts are the same.
        self.explained(unsafe { self.0.backend.free(address, kind) })
    }

    fn create_queue(&self) -> Result<Box<dyn Queue>> {
        let stream = self.explained(self.0.backend.create_stream())?;
        Ok(Box::new(GpuQueue::new(Arc::clone(&self.0), stream)))
    }

    unsafe fn pin(&self, host: HostAddr, bytes: usize) -> Result<DeviceAddr> {
        // Drivers refuse to lock what they have allocated, which is pinned anyway.
        if let (buffer, piece) = self.0.pinned.first_piece(host, bytes)
            && let Some(address) = buffer.pinned_at.filter(|_| piece == bytes)
        {
            return Ok(address);
        }
        // SAFETY: the two contracts are the same.
        let address = self.explained(unsafe { self.0.backend.pin(host, bytes) })?;
        self.0.pinned.insert(host, bytes, address, Origin::Locked);
        Ok(address)
    }

    unsafe fn unpin(&self, host: HostAddr) -> Result<()> {
        if !self.0.pinned.remove(host, Origin::Locked) {
            return Ok(());
        }
        // SAFETY: the two contracts are the same.
        self.explained(unsafe { self.0.backend.unpin(host) })
    }

    fn reserve(&self, base: DeviceAddr, bytes: usize) -> Result<Box<dyn Reservation>> {
        self.explained(self.0.backend.reserve(base, bytes))
    }

    fn reaches_peer(&self, peer: usize) -> bool {
        self.0.backend.reaches_peer(peer)
    }

    fn native_handles(&self) -> NativeHandles {
        self.0.backend.native_handles()
    }
}
