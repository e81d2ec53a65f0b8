//! Owned device memory, and small blocking copies.

use std::mem::MaybeUninit;
use std::sync::Arc;

use ferry_plugin::{Device, DeviceAddr, Error, HostAddr, MemoryKind, Queue, Result};

/// Memory that is freed when dropped.
pub struct Allocation {
    device: Arc<dyn Device>,
    address: DeviceAddr,
    bytes: usize,
    kind: MemoryKind,
}

impl Allocation {
    /// `purpose` is what sets the size, for the user to lower if there is no such memory.
    pub fn new(
        device: &Arc<dyn Device>,
        bytes: usize,
        kind: MemoryKind,
        purpose: &str,
    ) -> Result<Self> {
        let address = device.allocate(bytes, kind).map_err(|error| {
            Error::Driver(format!("cannot allocate {bytes} bytes for {purpose}: {error}"))
        })?;
        Ok(Self { device: Arc::clone(device), address, bytes, kind })
    }

    #[inline]
    pub fn address(&self) -> DeviceAddr {
        self.address
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `new` made this allocation, and `Services` outlives the kernels that use it.
        // After a fault the driver may refuse, and then nothing more can be done.
        unsafe { self.device.free(self.address, self.bytes, self.kind) }.ok();
    }
}

/// Each method has finished its work when it returns.
pub struct Transfers(Box<dyn Queue>);

impl Transfers {
    pub fn new(device: &dyn Device) -> Result<Self> {
        device.create_queue().map(Self)
    }

    /// # Safety
    /// `from` holds a valid `T`.
    pub unsafe fn read<T>(&mut self, from: DeviceAddr) -> Result<T> {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: both sides hold a `T`, and the copy has filled `value` once the wait succeeds.
        unsafe {
            self.0.copy_to_host(HostAddr::of(value.as_mut_ptr()), from, size_of::<T>())?;
            self.0.wait()?;
            Ok(value.assume_init())
        }
    }

    /// # Safety
    /// `to` has room for a `T`, and no kernel is using it.
    pub unsafe fn write<T>(&mut self, to: DeviceAddr, value: &T) -> Result<()> {
        // SAFETY: the caller vouches for `to`, and `value` is borrowed until the wait returns.
        unsafe { self.0.copy_to_device(to, HostAddr::of(value), size_of::<T>())? };
        self.0.wait()
    }

    /// # Safety
    /// `to` has room for `bytes`, and no kernel is using it.
    pub unsafe fn zero(&mut self, to: DeviceAddr, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { self.0.fill(to, 0, bytes)? };
        self.0.wait()
    }
}
