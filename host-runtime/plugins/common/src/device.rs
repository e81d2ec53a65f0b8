//! A [`Device`] made from a [`Backend`].

use std::sync::Arc;

use ferry_plugin::{
    Device, DeviceAddr, HostAddr, Image, MemoryKind, Module, NativeHandles, Queue, Reservation,
    Result,
};

use crate::blame::Suspects;
use crate::pinned::PinnedRanges;
use crate::queue::GpuQueue;
use crate::staging::Chunk;
use crate::{Backend, Pool};

/// A started GPU.
pub struct GpuDevice<B: Backend>(Arc<Shared<B>>);

/// What a device shares with its queues.
pub(crate) struct Shared<B: Backend> {
    pub(crate) backend: Arc<B>,
    pub(crate) pinned: PinnedRanges,
    pub(crate) chunks: Pool<Chunk<B>>,
    pub(crate) suspects: Suspects,
}

impl<B: Backend> GpuDevice<B> {
    /// The device that `backend` drives.
    pub fn boxed(backend: B) -> Box<dyn Device> {
        Box::new(Self(Arc::new(Shared {
            backend: Arc::new(backend),
            pinned: PinnedRanges::default(),
            chunks: Pool::default(),
            suspects: Suspects::default(),
        })))
    }

    fn explained<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.0.suspects.explain(None, error))
    }
}

impl<B: Backend> Device for GpuDevice<B> {
    fn load(&self, image: &Image<'_>) -> Result<Box<dyn Module>> {
        self.explained(self.0.backend.load(image))
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        let address = self.explained(self.0.backend.allocate(bytes, kind))?;
        if kind != MemoryKind::Device {
            self.0.pinned.insert(address.on_host(), bytes, address);
        }
        Ok(address)
    }

    unsafe fn free(&self, address: DeviceAddr, _bytes: usize, kind: MemoryKind) -> Result<()> {
        if kind != MemoryKind::Device {
            self.0.pinned.remove(address.on_host());
        }
        // SAFETY: the two contracts are the same.
        self.explained(unsafe { self.0.backend.free(address, kind) })
    }

    fn create_queue(&self) -> Result<Box<dyn Queue>> {
        let stream = self.explained(self.0.backend.create_stream())?;
        Ok(Box::new(GpuQueue::new(Arc::clone(&self.0), stream)))
    }

    unsafe fn pin(&self, host: HostAddr, bytes: usize) -> Result<DeviceAddr> {
        // SAFETY: the two contracts are the same.
        let address = self.explained(unsafe { self.0.backend.pin(host, bytes) })?;
        self.0.pinned.insert(host, bytes, address);
        Ok(address)
    }

    unsafe fn unpin(&self, host: HostAddr) -> Result<()> {
        self.0.pinned.remove(host);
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
