//! A started card, and its memory.

use std::ops::Deref;
use std::ptr;
use std::sync::Arc;

use ferry_plugin::{ALLOCATION_ALIGNMENT, DeviceAddr, Error, MemoryKind, Result};
use ferry_plugin_common::{Calls, VirtualMemory, address, pointer};

use crate::api::*;
use crate::context::Context;
use crate::discovery::Card;
use crate::loader::Loader;

/// A card in its driver's context. Calls go through it to the [`Loader`].
pub struct Session {
    pub card: Card,
    context: Arc<Context>,
}

impl Deref for Session {
    type Target = Loader;

    fn deref(&self) -> &Loader {
        &self.context.loader
    }
}

impl Session {
    pub fn open(card: &Card) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { card: card.clone(), context: card.driver.context()? }))
    }

    pub fn context(&self) -> ze_context_handle_t {
        self.context.handle
    }

    pub fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        // The driver rounds a size up before it compares it with anything.
        if isize::try_from(bytes).is_err() {
            return Err(Error::OutOfMemory);
        }
        let any_size = tagged!(
            ze_relaxed_allocation_limits_exp_desc_t,
            ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
            flags: ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE,
        );
        let is_large = bytes as u64 > self.card.plain_allocation_bytes;
        let next = if is_large { ptr::from_ref(&any_size).cast() } else { ptr::null() };
        let on_device = tagged!(
            ze_device_mem_alloc_desc_t,
            ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC,
            pNext: next,
        );
        let on_host =
            tagged!(ze_host_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, pNext: next);
        let (context, device, alignment) = (self.context(), self.card.handle, ALLOCATION_ALIGNMENT);
        // SAFETY: the descriptions have their tags, and `out` is writable.
        let start = self.find(&[ZE_RESULT_ERROR_UNSUPPORTED_SIZE], |ze, out| unsafe {
            match kind {
                MemoryKind::Device => {
                    ze.zeMemAllocDevice(context, &on_device, bytes, alignment, device, out)
                }
                MemoryKind::Host => ze.zeMemAllocHost(context, &on_host, bytes, alignment, out),
                MemoryKind::Shared => ze
                    .zeMemAllocShared(context, &on_device, &on_host, bytes, alignment, device, out),
            }
        })?;
        start.map(address).ok_or(Error::OutOfMemory)
    }

    /// # Safety
    /// `start` is a live allocation that no unfinished work uses.
    pub unsafe fn free(&self, start: DeviceAddr) -> Result<()> {
        // SAFETY: the caller's promise.
        self.call(|ze| unsafe { ze.zeMemFree(self.context(), pointer(start)) })
    }
}

impl VirtualMemory for Session {
    type Handle = ze_physical_mem_handle_t;

    /// Larger ranges have larger pages, so this asks about one that has the largest.
    fn granularity(&self) -> Result<usize> {
        // SAFETY: `out` is writable.
        self.get(|ze, out| unsafe {
            ze.zeVirtualMemQueryPageSize(self.context(), self.card.handle, 1 << 30, out)
        })
    }

    fn reserve_addresses(&self, hint: DeviceAddr, bytes: usize) -> Result<DeviceAddr> {
        // SAFETY: `out` is writable.
        let start = self.get(|ze, out| unsafe {
            ze.zeVirtualMemReserve(self.context(), pointer(hint), bytes, out)
        });
        start.map(address)
    }

    fn create_memory(&self, bytes: usize) -> Result<Self::Handle> {
        let mut sized =
            tagged!(ze_physical_mem_desc_t, ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, size: bytes);
        // SAFETY: the description has its tag, and `out` is writable.
        self.get(|ze, out| unsafe {
            ze.zePhysicalMemCreate(self.context(), self.card.handle, &raw mut sized, out)
        })
    }

    unsafe fn map(&self, at: DeviceAddr, bytes: usize, memory: Self::Handle) -> Result<()> {
        let (context, access) = (self.context(), ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE);
        // SAFETY: the two contracts are the same.
        self.call(|ze| unsafe {
            ze.zeVirtualMemMap(context, pointer(at), bytes, memory, 0, access)
        })
    }

    /// Mapping it did that.
    unsafe fn allow_access(&self, _at: DeviceAddr, _bytes: usize) -> Result<()> {
        Ok(())
    }

    unsafe fn unmap(&self, at: DeviceAddr, bytes: usize) -> Result<()> {
        // SAFETY: the two contracts are the same.
        self.call(|ze| unsafe { ze.zeVirtualMemUnmap(self.context(), pointer(at), bytes) })
    }

    unsafe fn release_memory(&self, memory: Self::Handle) -> Result<()> {
        // SAFETY: the two contracts are the same.
        self.call(|ze| unsafe { ze.zePhysicalMemDestroy(self.context(), memory) })
    }

    unsafe fn free_addresses(&self, at: DeviceAddr, bytes: usize) -> Result<()> {
        // SAFETY: the two contracts are the same.
        self.call(|ze| unsafe { ze.zeVirtualMemFree(self.context(), pointer(at), bytes) })
    }
}
