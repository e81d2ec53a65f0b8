//! Device, pinned, managed and reserved memory.

use std::ptr;

use ferry_plugin::{DeviceAddr, HostAddr, MemoryKind, Result};
use ferry_plugin_common::{VirtualMemory, lock, released};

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

    /// A range that the program has itself registered with CUDA is used as it is, and left so.
    ///
    /// # Safety
    /// The range stays mapped until [`Context::unpin`].
    pub unsafe fn pin(&self, host: HostAddr, bytes: usize) -> Result<DeviceAddr> {
        const EVERY_DEVICE: u32 = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
        let mut registrations = lock(&self.driver.registrations);
        if let Some(users) = registrations.get_mut(&host) {
            *users += 1;
        } else {
            // SAFETY: the caller vouches for the range.
            let register = |cuda: &Api| unsafe {
                cuda.cuMemHostRegister_v2(host.as_ptr(), bytes, EVERY_DEVICE)
            };
            if self.attempt(&[CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED], register)? {
                registrations.insert(host, 1);
            }
        }
        drop(registrations);
        // SAFETY: `out` is writable, and the flags must be zero.
        let address = self
            .get(|cuda, out| unsafe { cuda.cuMemHostGetDevicePointer_v2(out, host.as_ptr(), 0) });
        // SAFETY: no work can know of the range yet.
        address.map(DeviceAddr).inspect_err(|_| released(unsafe { self.unpin(host) }))
    }

    /// # Safety
    /// `host` starts a pinned range that no unfinished work of this device uses.
    pub unsafe fn unpin(&self, host: HostAddr) -> Result<()> {
        let mut registrations = lock(&self.driver.registrations);
        let Some(users) = registrations.get_mut(&host) else { return Ok(()) };
        *users -= 1;
        if *users > 0 {
            return Ok(());
        }
        registrations.remove(&host);
        // SAFETY: we registered the range, and its last user has done with it.
        self.call(|cuda| unsafe { cuda.cuMemHostUnregister(host.as_ptr()) })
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
