//! Allocation, pinning and virtual memory.

use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CU_MEMHOSTREGISTER_DEVICEMAP,
    CU_MEMHOSTREGISTER_PORTABLE, CUmemAccess_flags, CUmemAccessDesc, CUmemAllocationProp,
    CUmemAllocationType, CUmemAttach_flags, CUmemLocation, CUmemLocationType,
};
use ferry_stand_in::{GRANULARITY, Kind, is_writable, require};

use super::*;

fn check_location(location: CUmemLocation) -> Outcome {
    let on_device = location.type_ == CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
    require!(on_device, "the location is no device");
    check_owner(location.id as usize)
}

fn check_properties(properties: Option<&CUmemAllocationProp>) -> Outcome {
    let pinned = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    require!(properties.is_some_and(|it| it.type_ == pinned), "the type is not PINNED");
    properties.map_or(Ok(()), |properties| check_location(properties.location))
}

impl Driver {
    fn allocate(&mut self, out: Out<usize>, kind: Kind, bytes: usize) -> Outcome {
        out.set(self.memory.allocate(kind, bytes)?.ok_or(CUDA_ERROR_OUT_OF_MEMORY)?)
    }
}

// Pinned memory is modelled only as every device reaches it, so other flags are refused.
entry_points! {
    Context fn cuMemAlloc_v2(driver, out: Out<usize>, bytes: usize) {
        driver.allocate(out, Kind::Device(current()), bytes)
    }

    Context fn cuMemAllocManaged(driver, out: Out<usize>, bytes: usize, flags: u32) {
        require!(flags == CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32, "it is not GLOBAL");
        driver.allocate(out, Kind::Managed, bytes)
    }

    Context fn cuMemHostAlloc(driver, out: Out<usize>, bytes: usize, flags: u32) {
        require!(flags == CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP, "wrong flags");
        driver.allocate(out, Kind::Pinned, bytes)
    }

    Context fn cuMemFree_v2(driver, address: usize) {
        Ok(driver.memory.release(address, &[Kind::Device(current()), Kind::Managed])?)
    }

    Context fn cuMemFreeHost(driver, address: usize) {
        Ok(driver.memory.release(address, &[Kind::Pinned])?)
    }

    Context fn cuMemHostRegister_v2(driver, address: usize, bytes: usize, flags: u32) {
        require!(flags == CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP, "wrong flags");
        // Read-only pages take a flag of their own. The header leaves the status open for what the
        // driver has allocated, so that gets the one which says least.
        let known = driver.memory.claim(address, 1)?.map(|claim| claim.kind());
        if !is_writable(address) || known.is_some_and(|kind| kind != Kind::Registered) {
            return Err(CUDA_ERROR_INVALID_VALUE.into());
        }
        if driver.memory.overlaps(address, bytes) {
            return Err(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED.into());
        }
        Ok(driver.memory.adopt(Kind::Registered, address, bytes)?)
    }

    Context fn cuMemHostUnregister(driver, address: usize) {
        Ok(driver.memory.release(address, &[Kind::Registered])?)
    }

    Context fn cuMemHostGetDevicePointer_v2(driver, out: Out<usize>, host: usize, flags: u32) {
        require!(flags == 0, "the flags are not zero");
        // This is the way to ask whether memory is pinned, so any address may be given.
        match driver.memory.claim(host, 1).ok().flatten().map(|claim| claim.kind()) {
            Some(Kind::Pinned | Kind::Registered) => out.set(host),
            _ => Err(CUDA_ERROR_INVALID_VALUE.into()),
        }
    }

    Context fn cuMemGetAllocationGranularity(
        _, out: Out<usize>, properties: Option<&CUmemAllocationProp>, which: u32,
    ) {
        require!(which <= 1, "there is no granularity {which}");
        check_properties(properties)?;
        out.set(GRANULARITY)
    }

    Context fn cuMemAddressReserve(
        driver, out: Out<usize>, bytes: usize, alignment: usize, hint: usize, flags: u64,
    ) {
        require!(flags == 0 && alignment == 0, "the flags or the alignment are not zero");
        out.set(driver.virtual_memory.reserve(hint, bytes)?.ok_or(CUDA_ERROR_OUT_OF_MEMORY)?)
    }

    Context fn cuMemAddressFree(driver, address: usize, bytes: usize) {
        Ok(driver.virtual_memory.free(address, bytes)?)
    }

    Context fn cuMemCreate(
        driver, out: Out<usize>, bytes: usize, properties: Option<&CUmemAllocationProp>, flags: u64,
    ) {
        require!(flags == 0, "the flags are not zero");
        check_properties(properties)?;
        out.set(driver.virtual_memory.create(current(), bytes)?.ok_or(CUDA_ERROR_OUT_OF_MEMORY)?)
    }

    Context fn cuMemRelease(driver, memory: usize) {
        Ok(driver.virtual_memory.release(memory)?)
    }

    Context fn cuMemMap(
        driver, address: usize, bytes: usize, offset: usize, memory: usize, flags: u64,
    ) {
        require!(flags == 0 && offset == 0, "the flags or the offset are not zero");
        Ok(driver.virtual_memory.map(address, bytes, memory)?)
    }

    Context fn cuMemUnmap(driver, address: usize, bytes: usize) {
        Ok(driver.virtual_memory.unmap(&mut driver.memory, address, bytes)?)
    }

    Context fn cuMemSetAccess(
        driver, address: usize, bytes: usize, access: Option<&CUmemAccessDesc>, count: usize,
    ) {
        let both_ways = CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        require!(count == 1 && access.is_some_and(|it| it.flags == both_ways), "it is not READWRITE");
        access.map_or(Ok(()), |access| check_location(access.location))?;
        Ok(driver.virtual_memory.allow(&mut driver.memory, address, bytes)?)
    }
}
