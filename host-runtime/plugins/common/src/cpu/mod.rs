//! What devices that run on the host's own processor have in common: their memory is the
//! process's, and their work is done by the time it has been submitted.

mod copy;
mod memory;

use std::sync::Arc;

use ferry_plugin::{
    Device, DeviceAddr, Event, HostAddr, Image, Launch, Limit, MemoryKind, Module, Queue,
    Reservation, Result, Timestamp,
};

/// The part of such a device that differs between plugins.
pub trait Executor: Send + Sync + 'static {
    /// As [`Device::load`].
    fn load(&self, image: &Image<'_>) -> Result<Box<dyn Module>>;

    /// As [`Device::set_limit`].
    fn set_limit(&self, limit: Limit, _bytes: u64) -> Result<()> {
        Err(limit.fixed())
    }

    /// Runs a kernel to its end.
    ///
    /// # Safety
    /// As for [`Queue::launch`].
    unsafe fn run(&self, launch: &Launch<'_>) -> Result<()>;

    /// The device has handed out these bytes.
    fn on_allocate(&self, _address: HostAddr, _bytes: usize) {}

    /// It is about to take them back.
    fn on_free(&self, _address: HostAddr, _bytes: usize) {}
}

/// A synchronous [`Device`] whose addresses are host addresses.
pub struct CpuDevice<E>(Arc<E>);

impl<E: Executor> CpuDevice<E> {
    /// A device whose kernels `executor` runs.
    pub fn new(executor: E) -> Self {
        Self(Arc::new(executor))
    }
}

impl<E: Executor> Device for CpuDevice<E> {
    fn load(&self, image: &Image<'_>) -> Result<Box<dyn Module>> {
        self.0.load(image)
    }

    fn set_limit(&self, limit: Limit, bytes: u64) -> Result<()> {
        self.0.set_limit(limit, bytes)
    }

    fn allocate(&self, bytes: usize, _kind: MemoryKind) -> Result<DeviceAddr> {
        let address = memory::allocate(bytes)?;
        self.0.on_allocate(address, bytes);
        Ok(DeviceAddr::shared(address))
    }

    unsafe fn free(&self, address: DeviceAddr, bytes: usize, _kind: MemoryKind) -> Result<()> {
        self.0.on_free(address.on_host(), bytes);
        // SAFETY: the caller gives back what `allocate` returned, with the same size.
        unsafe { memory::free(address.on_host(), bytes) }
    }

    fn create_queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(CpuQueue(Arc::clone(&self.0))))
    }

    /// The processor reaches every page already, so there is nothing to lock.
    unsafe fn pin(&self, host: HostAddr, _bytes: usize) -> Result<DeviceAddr> {
        Ok(DeviceAddr::shared(host))
    }

    unsafe fn unpin(&self, _host: HostAddr) -> Result<()> {
        Ok(())
    }

    fn reserve(&self, base: DeviceAddr, bytes: usize) -> Result<Box<dyn Reservation>> {
        Ok(Box::new(memory::AddressRange::reserve(base.on_host(), bytes)?))
    }

    fn reaches_peer(&self, _peer: usize) -> bool {
        true
    }
}

struct CpuQueue<E>(Arc<E>);

/// # Safety
/// Both ranges are valid.
unsafe fn copy(to: HostAddr, from: HostAddr, bytes: usize) -> Result<()> {
    // SAFETY: the caller vouches for the ranges, which may overlap.
    unsafe { copy::copy(to, from, bytes) };
    Ok(())
}

impl<E: Executor> Queue for CpuQueue<E> {
    unsafe fn copy_to_device(
        &mut self,
        to: DeviceAddr,
        from: HostAddr,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { copy(to.on_host(), from, bytes) }
    }

    unsafe fn copy_to_host(&mut self, to: HostAddr, from: DeviceAddr, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { copy(to, from.on_host(), bytes) }
    }

    unsafe fn copy_within(&mut self, to: DeviceAddr, from: DeviceAddr, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { copy(to.on_host(), from.on_host(), bytes) }
    }

    unsafe fn copy_from_peer(
        &mut self,
        to: DeviceAddr,
        _peer: usize,
        from: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the trait's contract; peers share one address space.
        unsafe { self.copy_within(to, from, bytes) }
    }

    unsafe fn fill(&mut self, to: DeviceAddr, value: u8, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { to.on_host().as_ptr::<u8>().write_bytes(value, bytes) };
        Ok(())
    }

    unsafe fn launch(&mut self, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the two contracts are the same.
        unsafe { self.0.run(launch) }
    }

    fn record(&mut self) -> Result<Box<dyn Event>> {
        Ok(Box::new(Timestamp::now()))
    }

    fn is_idle(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn wait(&mut self) -> Result<()> {
        Ok(())
    }
}
