//! What the drivers tell of their GPUs without starting them.

use std::sync::Arc;

use ferry_plugin::{DeviceInfo, Error, KernelLimits, Result};
use ferry_plugin_common::{Calls, text_of, uuid_text};

use crate::api::*;
use crate::context::Driver;
use crate::loader::{Loader, no_device};

const DEFAULT_THREADS: u32 = 256;

#[derive(Clone)]
pub struct Card {
    pub driver: Arc<Driver>,
    pub handle: ze_device_handle_t,
    /// The group of engines that runs kernels. It copies too.
    pub compute_group: u32,
    /// A larger allocation has to be asked for specially.
    pub plain_allocation_bytes: u64,
    clock_hz: u64,
    /// Its clock wraps around after this many bits.
    clock_bits: u32,
    /// Those of a kernel that needs few registers.
    pub limits: KernelLimits,
}

impl Card {
    /// The time from one reading of its clock to another.
    pub fn nanoseconds_between(&self, start: u64, end: u64) -> f64 {
        // A difference in the clock's own width is right across a wrap-around.
        let unused_bits = u64::BITS - self.clock_bits;
        let ticks = (end.wrapping_sub(start) << unused_bits).cast_signed() >> unused_bits;
        ticks as f64 * 1e9 / self.clock_hz as f64
    }
}

pub fn cards(loader: &Arc<Loader>) -> Result<Vec<(Card, DeviceInfo)>> {
    let (mut cards, mut has_old_driver) = (Vec::new(), false);
    // SAFETY: the list is as long as its count says.
    for handle in loader.list(0, |ze, count, out| unsafe { ze.zeDriverGet(count, out) })? {
        // SAFETY: `out` is writable.
        let version = loader.get(|ze, out| unsafe { ze.zeDriverGetApiVersion(handle, out) })?;
        if version < ZE_API_VERSION_1_2 {
            has_old_driver = true;
            continue;
        }
        let driver = Driver::new(loader, handle);
        // SAFETY: the list is as long as its count says.
        let devices =
            loader.list(0, |ze, count, out| unsafe { ze.zeDeviceGet(handle, count, out) });
        for device in devices? {
            cards.extend(describe(&driver, version, device)?);
        }
    }
    match (cards.is_empty(), has_old_driver) {
        (false, _) => Ok(cards),
        (true, false) => Err(no_device("Level Zero sees no GPU")),
        (true, true) => Err(Error::Unavailable(
            "the Level Zero driver is too old: Ferry needs version 1.2 of the API\n\
             help: update libze-intel-gpu1"
                .to_owned(),
        )),
    }
}

/// `None` for a device that is no GPU, or runs no kernels.
fn describe(
    driver: &Arc<Driver>,
    version: ze_api_version_t,
    handle: ze_device_handle_t,
) -> Result<Option<(Card, DeviceInfo)>> {
    let loader = &driver.loader;
    // With this tag, the resolution of the timer is a rate.
    let blank = tagged!(ze_device_properties_t, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2);
    // SAFETY: the structure has its tag.
    let general =
        loader.complete(blank, |ze, out| unsafe { ze.zeDeviceGetProperties(handle, out) })?;
    if general.r#type != ZE_DEVICE_TYPE_GPU {
        return Ok(None);
    }
    let Some(compute_group) = compute_group(loader, handle)? else { return Ok(None) };
    let units = general.numSlices * general.numSubslicesPerSlice * general.numEUsPerSubslice;
    let resident = units * general.numThreadsPerEU;
    let card = Card {
        driver: Arc::clone(driver),
        handle,
        compute_group,
        plain_allocation_bytes: general.maxMemAllocSize,
        clock_hz: general.timerResolution.max(1),
        clock_bits: general.timestampValidBits.clamp(1, u64::BITS),
        limits: limits(loader, handle, resident)?,
    };
    let info = DeviceInfo {
        name: text_of(&general.name),
        processor: "spirv64".to_owned(),
        uid: format!("GPU-{}", uuid_text(general.uuid.id)),
        memory_bytes: memory_bytes(loader, handle)?,
        clock_hz: card.clock_hz,
        hardware_parallelism: resident.into(),
        synchronous: false,
        reaches_host_memory: reaches_host_memory(loader, handle)?,
        details: vec![
            ("Driver".to_owned(), format!("Level Zero {}.{}", version >> 16, version & 0xffff)),
            ("Execution units".to_owned(), units.to_string()),
        ],
    };
    Ok(Some((card, info)))
}

fn compute_group(loader: &Loader, device: ze_device_handle_t) -> Result<Option<u32>> {
    let blank = tagged!(
        ze_command_queue_group_properties_t,
        ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES
    );
    // SAFETY: each structure has its tag, and the list is as long as its count says.
    let groups = loader.list(blank, |ze, count, out| unsafe {
        ze.zeDeviceGetCommandQueueGroupProperties(device, count, out)
    })?;
    let computes = |flags| flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0;
    Ok((0..).zip(groups).find(|(_, group)| computes(group.flags)).map(|(number, _)| number))
}

/// For a device that holds `resident` warps at once.
fn limits(loader: &Loader, device: ze_device_handle_t, resident: u32) -> Result<KernelLimits> {
    let blank =
        tagged!(ze_device_compute_properties_t, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES);
    // SAFETY: the structure has its tag.
    let compute = loader
        .complete(blank, |ze, out| unsafe { ze.zeDeviceGetComputeProperties(device, out) })?;
    let warp_size = compute.subGroupSizes.into_iter().max().unwrap_or(0).max(1);
    Ok(KernelLimits {
        warp_size,
        default_threads: DEFAULT_THREADS,
        min_default_threads: warp_size,
        max_threads: compute.maxTotalGroupSize.min(compute.maxGroupSizeX),
        default_teams: resident * warp_size / DEFAULT_THREADS,
        max_iterations_per_thread: None,
        max_teams: compute.maxGroupCountX,
        // Level Zero gives it only through a parameter, which OpenMP kernels do not have.
        max_dynamic_shared_bytes: 0,
    })
}

fn memory_bytes(loader: &Loader, device: ze_device_handle_t) -> Result<u64> {
    let blank = tagged!(ze_device_memory_properties_t, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
    // SAFETY: each structure has its tag, and the list is as long as its count says.
    let memories = loader.list(blank, |ze, count, out| unsafe {
        ze.zeDeviceGetMemoryProperties(device, count, out)
    })?;
    Ok(memories.iter().map(|memory| memory.totalSize).sum())
}

fn reaches_host_memory(loader: &Loader, device: ze_device_handle_t) -> Result<bool> {
    let blank = tagged!(
        ze_device_memory_access_properties_t,
        ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES
    );
    // SAFETY: the structure has its tag.
    let access = loader
        .complete(blank, |ze, out| unsafe { ze.zeDeviceGetMemoryAccessProperties(device, out) })?;
    Ok(access.sharedSystemAllocCapabilities & ZE_MEMORY_ACCESS_CAP_FLAG_RW != 0)
}
