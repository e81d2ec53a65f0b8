//! Device, pinned, managed and reserved memory.

use std::ptr;

use ferry_plugin::{DeviceAddr, HostAddr, MemoryKind, Result};
use ferry_plugin_common::{Calls, VirtualMemory};

use crate::api::*;
use crate::context::Context;

impl Context {
    /// Every kind is aligned to at least 256 bytes.
    pub fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        const ANY_STREAM: u32 = CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
        const EVERY_DEVICE: u32 = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
        match kind {
            MemoryKind::Device => {
                // SAFETY: `out` is writable.
                self.get(|cuda, out| unsafe { cuda.cuMemAlloc_v2(out, bytes) }).map(DeviceAddr)
            }
            // SAFETY: `out` is writable.
            MemoryKind::Shared => self
                .get(|cuda, out| unsafe { cuda.cuMemAllocManaged(out, bytes, ANY_STREAM) })
                .map(DeviceAddr),
            // SAFETY: `out` is writable.
            MemoryKind::Host => self
                .get(|cuda, out| unsafe { cuda.cuMemHostAlloc(out, bytes, EVERY_DEVICE) })
                .map(|pointer| DeviceAddr::shared(HostAddr::of(pointer))),
        }
    }

    /// # Safety
    /// `address` is a live allocation of this `kind` that no unfinished work uses.
    pub unsafe fn free(&self, address: DeviceAddr, kind: MemoryKind) -> Result<()> {
        // SAFETY: each kind goes back through the function that belongs to it.
        self.call(|cuda| unsafe {
            match kind {
                MemoryKind::Device | MemoryKind::Shared => cuda.cuMemFree_v2(address.0),
                MemoryKind::Host => cuda.cuMemFreeHost(address.on_host().as_ptr()),
            }
        })
    }

    fn location(&self) -> CUmemLocation {
        CUmemLocation { type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: self.device }
    }

    fn physical_memory(&self) -> CUmemAllocationProp {
        CUmemAllocationProp {
            type_: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: self.location(),
            win32HandleMetaData: ptr::null_mut(),
            allocFlags: CUmemAllocationFlags {
                compressionType: 0,
                gpuDirectRDMACapable: 0,
                usage: 0,
                reserved: [0; 4],
            },
        }
    }
}

// Every flag and offset below is one that must be zero.
impl VirtualMemory for Context {
    type Handle = CUmemGenericAllocationHandle;

    fn granularity(&self) -> Result<usize> {
        let which = CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        let memory = self.physical_memory();
        // SAFETY: `out` is writable.
        self.get(|cuda, out| unsafe { cuda.cuMemGetAllocationGranularity(out, &memory, which) })
    }

    fn reserve_addresses(&self, hint: DeviceAddr, bytes: usize) -> Result<DeviceAddr> {
        // SAFETY: `out` is writable.
        self.get(|cuda, out| unsafe { cuda.cuMemAddressReserve(out, bytes, 0, hint.0, 0) })
            .map(DeviceAddr)
    }

    fn create_memory(&self, bytes: usize) -> Result<Self::Handle> {
        // SAFETY: `out` is writable.
        self.get(|cuda, out| unsafe { cuda.cuMemCreate(out, bytes, &self.physical_memory(), 0) })
    }

    unsafe fn map(&self, address: DeviceAddr, bytes: usize, memory: Self::Handle) -> Result<()> {
        // SAFETY: the trait's contract.
        self.call(|cuda| unsafe { cuda.cuMemMap(address.0, bytes, 0, memory, 0) })
    }

    unsafe fn allow_access(&self, address: DeviceAddr, bytes: usize) -> Result<()> {
        let flags = CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let access = CUmemAccessDesc { location: self.location(), flags };
        // SAFETY: the trait's contract, and there is one descriptor.
        self.call(|cuda| unsafe { cuda.cuMemSetAccess(address.0, bytes, &access, 1) })
    }

    unsafe fn unmap(&self, address: DeviceAddr, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        self.call(|cuda| unsafe { cuda.cuMemUnmap(address.0, bytes) })
    }

    unsafe fn release_memory(&self, memory: Self::Handle) -> Result<()> {
        // SAFETY: the trait's contract.
        self.call(|cuda| unsafe { cuda.cuMemRelease(memory) })
    }

    unsafe fn free_addresses(&self, address: DeviceAddr, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        self.call(|cuda| unsafe { cuda.cuMemAddressFree(address.0, bytes) })
    }
}
