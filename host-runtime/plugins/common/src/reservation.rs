//! Device addresses that are reserved first and given memory later.

use std::sync::Arc;

use ferry_plugin::{DeviceAddr, Error, Reservation, Result};

use crate::released;

/// A driver's virtual memory calls. Every address and size is a multiple of the granularity.
pub trait VirtualMemory: Send + Sync + 'static {
    /// Names physical memory.
    type Handle: Copy + Send + Sync;

    /// The unit of addresses and sizes.
    fn granularity(&self) -> Result<usize>;

    /// Reserves addresses, at `hint` if that is free.
    fn reserve_addresses(&self, hint: DeviceAddr, bytes: usize) -> Result<DeviceAddr>;

    /// Allocates physical memory.
    fn create_memory(&self, bytes: usize) -> Result<Self::Handle>;

    /// Puts `memory` behind a range.
    ///
    /// # Safety
    /// The range is reserved, not mapped, and as large as `memory`.
    unsafe fn map(&self, address: DeviceAddr, bytes: usize, memory: Self::Handle) -> Result<()>;

    /// Lets the device read and write a range.
    ///
    /// # Safety
    /// The range is that of one [`VirtualMemory::map`].
    unsafe fn allow_access(&self, address: DeviceAddr, bytes: usize) -> Result<()>;

    /// Undoes one [`VirtualMemory::map`].
    ///
    /// # Safety
    /// No unfinished work uses the range.
    unsafe fn unmap(&self, address: DeviceAddr, bytes: usize) -> Result<()>;

    /// Frees physical memory.
    ///
    /// # Safety
    /// `memory` is live and not mapped.
    unsafe fn release_memory(&self, memory: Self::Handle) -> Result<()>;

    /// Undoes [`VirtualMemory::reserve_addresses`].
    ///
    /// # Safety
    /// The range is a whole reservation, of which nothing is mapped.
    unsafe fn free_addresses(&self, address: DeviceAddr, bytes: usize) -> Result<()>;
}

/// A [`Reservation`] that grows by one piece of physical memory at a time.
pub struct Reserved<V: VirtualMemory> {
    driver: Arc<V>,
    granularity: usize,
    base: DeviceAddr,
    bytes: usize,
    pieces: Vec<Piece<V>>,
}

struct Piece<V: VirtualMemory> {
    driver: Arc<V>,
    memory: V::Handle,
    bytes: usize,
    mapped_at: Option<DeviceAddr>,
}

impl<V: VirtualMemory> Reserved<V> {
    /// Reserves at least `bytes`, at `base` if the driver can.
    pub fn boxed(driver: &Arc<V>, base: DeviceAddr, bytes: usize) -> Result<Box<dyn Reservation>> {
        let granularity = driver.granularity()?;
        let bytes = bytes.checked_next_multiple_of(granularity).ok_or(Error::OutOfMemory)?;
        // Drivers refuse a hint that is not aligned, where they would pass over one that is taken.
        let hint = if base.0.is_multiple_of(granularity as u64) { base } else { DeviceAddr::NULL };
        let base = driver.reserve_addresses(hint, bytes)?;
        let driver = Arc::clone(driver);
        Ok(Box::new(Self { driver, granularity, base, bytes, pieces: Vec::new() }))
    }
}

impl<V: VirtualMemory> Reservation for Reserved<V> {
    fn base(&self) -> DeviceAddr {
        self.base
    }

    fn commit(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.bytes {
            return Err(Error::OutOfMemory);
        }
        let committed: usize = self.pieces.iter().map(|piece| piece.bytes).sum();
        if bytes <= committed {
            return Ok(());
        }
        let address = self.base + committed;
        let bytes = (bytes - committed).next_multiple_of(self.granularity);
        let memory = self.driver.create_memory(bytes)?;
        let mut piece = Piece { driver: Arc::clone(&self.driver), memory, bytes, mapped_at: None };
        // SAFETY: the range follows the last piece, and ends within the reservation.
        unsafe { self.driver.map(address, bytes, memory) }?;
        piece.mapped_at = Some(address);
        // SAFETY: the range has just been mapped.
        unsafe { self.driver.allow_access(address, bytes) }?;
        self.pieces.push(piece);
        Ok(())
    }
}

impl<V: VirtualMemory> Drop for Reserved<V> {
    fn drop(&mut self) {
        let unmapped = self.pieces.iter_mut().try_for_each(Piece::unmap);
        // SAFETY: this is the whole reservation, and nothing is mapped in it any more.
        released(
            unmapped.and_then(|()| unsafe { self.driver.free_addresses(self.base, self.bytes) }),
        );
    }
}

impl<V: VirtualMemory> Piece<V> {
    fn unmap(&mut self) -> Result<()> {
        if let Some(address) = self.mapped_at {
            // SAFETY: work may use a reservation only while that lives.
            unsafe { self.driver.unmap(address, self.bytes) }?;
        }
        self.mapped_at = None;
        Ok(())
    }
}

impl<V: VirtualMemory> Drop for Piece<V> {
    fn drop(&mut self) {
        // SAFETY: the piece owns the memory, which is no longer mapped.
        released(self.unmap().and_then(|()| unsafe { self.driver.release_memory(self.memory) }));
    }
}
