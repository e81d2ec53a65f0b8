//! Allocations and virtual memory.

use std::ffi::c_void;

use ferry_stand_in::{Claim, GRANULARITY, Kind, require};

use super::devices::PLAIN_ALLOCATION_BYTES;
use super::*;

/// What all three kinds of allocation are asked for by.
struct Request {
    context: usize,
    extension: *const c_void,
    bytes: usize,
    alignment: usize,
}

impl Driver {
    fn allocate(&mut self, kind: Kind, request: Request, out: Out<usize>) -> Outcome {
        let Request { context, extension, bytes, alignment } = request;
        self.contexts.get(context)?;
        require!(alignment.is_power_of_two() && alignment <= 4096, "the alignment is not modelled");
        // SAFETY: the header has every extension start with its tag, and we know only this one.
        match unsafe { extension.cast::<ze_relaxed_allocation_limits_exp_desc_t>().as_ref() } {
            Some(relaxed) => {
                require_tag!(relaxed, ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC);
                require!(
                    relaxed.flags == ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE,
                    "no flag"
                );
            }
            None if bytes > PLAIN_ALLOCATION_BYTES => {
                return Err(ZE_RESULT_ERROR_UNSUPPORTED_SIZE.into());
            }
            None => {}
        }
        let address =
            self.memory.allocate(kind, bytes)?.ok_or(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)?;
        self.allocations.insert(address, context);
        out.set(address)
    }

    /// Claims a range for a command of `context`. `None` is for pageable memory.
    pub fn claim(&self, context: usize, address: usize, bytes: usize) -> Outcome<Option<Claim>> {
        let claim = self.memory.claim(address, bytes)?;
        if let Some(Kind::Device(_) | Kind::Pinned | Kind::Managed) =
            claim.as_ref().map(Claim::kind)
        {
            let owner = self.allocations.range(..=address).next_back().map(|(_, &owner)| owner);
            require!(owner == Some(context), "{address:#x} is memory of another context");
        }
        Ok(claim)
    }
}

entry_points! {
    fn zeMemAllocDevice(
        driver, context: usize, on_device: &ze_device_mem_alloc_desc_t,
        bytes: usize, alignment: usize, device: usize, out: Out<usize>,
    ) {
        require_tag!(on_device, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
        let request = Request { context, extension: on_device.pNext, bytes, alignment };
        driver.allocate(Kind::Device(driver.gpu(device)?), request, out)
    }

    fn zeMemAllocHost(
        driver, context: usize, on_host: &ze_host_mem_alloc_desc_t,
        bytes: usize, alignment: usize, out: Out<usize>,
    ) {
        require_tag!(on_host, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
        driver.allocate(Kind::Pinned, Request { context, extension: on_host.pNext, bytes, alignment }, out)
    }

    fn zeMemAllocShared(
        driver, context: usize, on_device: &ze_device_mem_alloc_desc_t,
        on_host: &ze_host_mem_alloc_desc_t, bytes: usize, alignment: usize, device: usize,
        out: Out<usize>,
    ) {
        require_tag!(on_device, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
        require_tag!(on_host, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
        driver.gpu(device)?;
        driver.allocate(Kind::Managed, Request { context, extension: on_device.pNext, bytes, alignment }, out)
    }

    fn zeMemFree(driver, context: usize, address: usize) {
        driver.contexts.get(context)?;
        require!(driver.allocations.get(&address) == Some(&context), "it is not of this context");
        let kinds = (0..driver.gpus).map(Kind::Device).chain([Kind::Pinned, Kind::Managed]);
        driver.memory.release(address, &Vec::from_iter(kinds))?;
        driver.allocations.remove(&address);
        Ok(())
    }

    fn zeVirtualMemQueryPageSize(driver, context: usize, device: usize, bytes: usize, out: Out<usize>) {
        driver.contexts.get(context)?;
        driver.gpu(device).and(out.set(if bytes < GRANULARITY { 64 << 10 } else { GRANULARITY }))
    }

    fn zeVirtualMemReserve(driver, context: usize, hint: usize, bytes: usize, out: Out<usize>) {
        driver.contexts.get(context)?;
        out.set(driver.virtual_memory.reserve(hint, bytes)?.ok_or(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)?)
    }

    fn zeVirtualMemFree(driver, context: usize, address: usize, bytes: usize) {
        driver.contexts.get(context)?;
        Ok(driver.virtual_memory.free(address, bytes)?)
    }

    fn zePhysicalMemCreate(
        driver, context: usize, device: usize, description: &ze_physical_mem_desc_t, out: Out<usize>,
    ) {
        require_tag!(description, ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC);
        driver.contexts.get(context)?;
        let memory = driver.virtual_memory.create(driver.gpu(device)?, description.size)?;
        out.set(memory.ok_or(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)?)
    }

    fn zePhysicalMemDestroy(driver, context: usize, memory: usize) {
        driver.contexts.get(context)?;
        Ok(driver.virtual_memory.release(memory)?)
    }

    fn zeVirtualMemMap(
        driver, context: usize, address: usize, bytes: usize, memory: usize, offset: usize, access: u32,
    ) {
        driver.contexts.get(context)?;
        require!((offset, access) == (0, ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE), "it is not modelled");
        driver.virtual_memory.map(address, bytes, memory)?;
        Ok(driver.virtual_memory.allow(&mut driver.memory, address, bytes)?)
    }

    fn zeVirtualMemUnmap(driver, context: usize, address: usize, bytes: usize) {
        driver.contexts.get(context)?;
        Ok(driver.virtual_memory.unmap(&mut driver.memory, address, bytes)?)
    }
}
