//! The machine: one driver, with an accelerator that is no GPU and then the GPUs.

use std::ffi::c_char;
use std::slice;

use ferry_plugin::Timestamp;
use ferry_stand_in::{Memory, require};

use super::*;

pub const MAX_THREADS: u32 = 1024;
pub const PLAIN_ALLOCATION_BYTES: usize = 4 << 20;

/// The engines of group 0 only copy.
pub const COMPUTE_GROUP: u32 = 1;

const DRIVER: usize = 0x10;
const OTHER_ACCELERATOR: usize = 0x100;
const FIRST_GPU: usize = 0x200;

const CLOCK_HZ: u64 = 20_000_000;
const CLOCK_BITS: u32 = 36;

/// The bits above the valid ones hold nothing that can be relied on.
pub fn ticks(noise: u64) -> u64 {
    let ticks = Timestamp::now().0 / (1_000_000_000 / CLOCK_HZ);
    ticks & ((1 << CLOCK_BITS) - 1) | noise << CLOCK_BITS
}

impl Driver {
    pub fn gpu(&self, device: usize) -> Outcome<usize> {
        let gpu = device.wrapping_sub(FIRST_GPU);
        require!(gpu < self.gpus, "{device:#x} is no GPU");
        Ok(gpu)
    }
}

/// The structures that a caller has prepared for a list of `length`, if it has come that far.
///
/// # Safety
/// `items` is null, or points at `count` structures.
unsafe fn prepared<'a, T>(count: &mut u32, items: *mut T, length: u32) -> &'a mut [T] {
    let room = if items.is_null() { 0 } else { length.min(*count) };
    *count = if room == 0 { length } else { room };
    // SAFETY: the caller's promise.
    if room == 0 { &mut [] } else { unsafe { slice::from_raw_parts_mut(items, room as usize) } }
}

entry_points! {
    fn zeInit(driver, flags: u32) {
        require!(flags == ZE_INIT_FLAG_GPU_ONLY, "drivers for other devices would start");
        driver.gpus = ferry_settings::read("STAND_IN_GPUS").unwrap_or(2);
        driver.started = true;
        Ok(())
    }

    fn zeDriverGet(_, count: &mut u32, out: Out<usize>) {
        give_list(count, out, &[DRIVER])
    }

    fn zeDriverGetApiVersion(_, handle: usize, out: Out<u32>) {
        require!(handle == DRIVER, "it is no driver");
        out.set(1 << 16 | ferry_settings::read("STAND_IN_LEVEL_ZERO").unwrap_or(3u32))
    }

    fn zeDeviceGet(driver, handle: usize, count: &mut u32, out: Out<usize>) {
        require!(handle == DRIVER, "it is no driver");
        let devices = [OTHER_ACCELERATOR].into_iter().chain(FIRST_GPU..FIRST_GPU + driver.gpus);
        give_list(count, out, &Vec::from_iter(devices))
    }

    fn zeDeviceGetProperties(driver, device: usize, out: &mut ze_device_properties_t) {
        const ZE_DEVICE_TYPE_VPU: u32 = 5;
        require_tag!(out, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2);
        if device == OTHER_ACCELERATOR {
            out.r#type = ZE_DEVICE_TYPE_VPU;
            return Ok(());
        }
        out.r#type = ZE_DEVICE_TYPE_GPU;
        out.uuid.id = [driver.gpu(device)? as u8 + 1; 16];
        out.name.iter_mut().zip(b"Stand-in GPU\0").for_each(|(to, &byte)| *to = byte as c_char);
        out.maxMemAllocSize = PLAIN_ALLOCATION_BYTES as u64;
        (out.numSlices, out.numSubslicesPerSlice, out.numEUsPerSubslice) = (1, 2, 8);
        out.numThreadsPerEU = 8;
        (out.timerResolution, out.timestampValidBits) = (CLOCK_HZ, CLOCK_BITS);
        Ok(())
    }

    fn zeDeviceGetComputeProperties(driver, device: usize, out: &mut ze_device_compute_properties_t) {
        require_tag!(out, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES);
        (out.maxTotalGroupSize, out.maxGroupSizeX) = (MAX_THREADS, MAX_THREADS);
        out.maxGroupCountX = u32::MAX;
        (out.numSubGroupSizes, out.subGroupSizes) = (2, [16, 32, 0, 0, 0, 0, 0, 0]);
        driver.gpu(device).map(drop)
    }

    fn zeDeviceGetMemoryProperties(
        driver, device: usize, count: &mut u32, out: *mut ze_device_memory_properties_t,
    ) {
        // SAFETY: the header has the caller pass that many.
        for memory in unsafe { prepared(count, out, 2) } {
            require_tag!(memory, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
            memory.totalSize = Memory::CAPACITY as u64 / 2;
        }
        driver.gpu(device).map(drop)
    }

    fn zeDeviceGetMemoryAccessProperties(
        driver, device: usize, out: &mut ze_device_memory_access_properties_t,
    ) {
        require_tag!(out, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES);
        out.sharedSystemAllocCapabilities = 0;
        driver.gpu(device).map(drop)
    }

    fn zeDeviceGetCommandQueueGroupProperties(
        driver, device: usize, count: &mut u32, out: *mut ze_command_queue_group_properties_t,
    ) {
        const COPY: u32 = 2;
        // SAFETY: the header has the caller pass that many.
        let groups = unsafe { prepared(count, out, 2) };
        for (group, flags) in groups.iter_mut().zip([COPY, COPY | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE]) {
            require_tag!(group, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES);
            (group.flags, group.numQueues, group.maxMemoryFillPatternSize) = (flags, 1, 1);
        }
        driver.gpu(device).map(drop)
    }

    fn zeDeviceCanAccessPeer(driver, device: usize, peer: usize, out: Out<u8>) {
        driver.gpu(device).and(driver.gpu(peer)).and(out.set(1))
    }

    fn zeDeviceGetGlobalTimestamps(driver, device: usize, on_host: Out<u64>, on_device: Out<u64>) {
        driver.gpu(device).and(on_host.set(0)).and(on_device.set(ticks(1)))
    }

    fn zeContextCreate(driver, handle: usize, description: &ze_context_desc_t, out: Out<usize>) {
        require!(handle == DRIVER, "it is no driver");
        require_tag!(description, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
        out.set(driver.contexts.insert(Context))
    }

    // What is still in it stays, and counts as leaked.
    fn zeContextDestroy(driver, context: usize) {
        Ok(driver.contexts.remove(context).map(drop)?)
    }
}
