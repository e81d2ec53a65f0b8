//! What the drivers tell of their GPUs without starting them.

use std::sync::{Arc, Mutex, Weak};

use ferry_plugin::{DeviceInfo, Error, KernelLimits, Result};
use ferry_plugin_common::{text_of, uuid_text};

use crate::api::*;
use crate::context::Context;
use crate::loader::{Loader, no_device};

const DEFAULT_THREADS: u32 = 256;

pub struct Driver {
    pub loader: Arc<Loader>,
    pub handle: ze_driver_handle_t,
    /// Lives while any of its devices is started.
    pub context: Mutex<Weak<Context>>,
}

#[derive(Clone)]
pub struct Card {
    pub driver: Arc<Driver>,
    pub handle: ze_device_handle_t,
    /// The group of engines that runs kernels. It copies too.
    pub compute_group: u32,
    /// A larger allocation has to be asked for specially.
    pub plain_allocation_bytes: u64,
    pub clock_hz: u64,
    /// Its clock wraps around after this many bits.
    pub clock_bits: u32,
    /// Those of a kernel that needs few registers.
    pub limits: KernelLimits,
}

pub fn cards(loader: &Arc<Loader>) -> Result<Vec<(Card, DeviceInfo)>> {
    let (mut cards, mut has_old_driver) = (Vec::new(), false);
    // SAFETY: the list is as long as its count says.
    for handle in loader.list(0, |ze, count, out| unsafe { ze.zeDriverGet(count, out) })? {
        // SAFETY: `out` is writable.
        let version = loader.get(0, |ze, out| unsafe { ze.zeDriverGetApiVersion(handle, out) })?;
        if version < ZE_API_VERSION_1_2 {
            has_old_driver = true;
            continue;
        }
        let context = Mutex::default();
        let driver = Arc::new(Driver { loader: Arc::clone(loader), handle, context });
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
    // SAFETY: each structure has its tag, and each list is as long as its count says.
    let (general, groups, compute, memories, access) = unsafe {
        // With this tag, the resolution of the timer is a rate.
        let blank = tagged!(ze_device_properties_t, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2);
        let general = loader.get(blank, |ze, out| ze.zeDeviceGetProperties(handle, out))?;
        if general.r#type != ZE_DEVICE_TYPE_GPU {
            return Ok(None);
        }
        let groups = loader.list(
            tagged!(
                ze_command_queue_group_properties_t,
                ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES
            ),
            |ze, count, out| ze.zeDeviceGetCommandQueueGroupProperties(handle, count, out),
        )?;
        let compute = loader.get(
            tagged!(ze_device_compute_properties_t, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES),
            |ze, out| ze.zeDeviceGetComputeProperties(handle, out),
        )?;
        let memories = loader.list(
            tagged!(ze_device_memory_properties_t, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES),
            |ze, count, out| ze.zeDeviceGetMemoryProperties(handle, count, out),
        )?;
        let access = loader.get(
            tagged!(
                ze_device_memory_access_properties_t,
                ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES
            ),
            |ze, out| ze.zeDeviceGetMemoryAccessProperties(handle, out),
        )?;
        (general, groups, compute, memories, access)
    };
    let computes = |group: &ze_command_queue_group_properties_t| {
        group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0
    };
    let Some(compute_group) = groups.iter().position(computes) else { return Ok(None) };
    let units = general.numSlices * general.numSubslicesPerSlice * general.numEUsPerSubslice;
    let resident = units * general.numThreadsPerEU;
    let warp_size = compute.subGroupSizes.into_iter().max().unwrap_or(0).max(1);
    let card = Card {
        driver: Arc::clone(driver),
        handle,
        compute_group: compute_group as u32,
        plain_allocation_bytes: general.maxMemAllocSize,
        clock_hz: general.timerResolution.max(1),
        clock_bits: general.timestampValidBits.clamp(1, u64::BITS),
        limits: KernelLimits {
            warp_size,
            default_threads: DEFAULT_THREADS,
            min_default_threads: warp_size,
            max_threads: compute.maxTotalGroupSize.min(compute.maxGroupSizeX),
            default_teams: resident * warp_size / DEFAULT_THREADS,
            max_iterations_per_thread: None,
            max_teams: compute.maxGroupCountX,
            // Level Zero gives it only through a parameter, which OpenMP kernels do not have.
            max_dynamic_shared_bytes: 0,
        },
    };
    let info = DeviceInfo {
        name: text_of(&general.name),
        processor: "spirv64".to_owned(),
        uid: format!("GPU-{}", uuid_text(general.uuid.id)),
        memory_bytes: memories.iter().map(|memory| memory.totalSize).sum(),
        clock_hz: card.clock_hz,
        hardware_parallelism: resident.into(),
        synchronous: false,
        reaches_host_memory: access.sharedSystemAllocCapabilities & ZE_MEMORY_ACCESS_CAP_FLAG_RW
            != 0,
        details: vec![
            ("Driver".to_owned(), format!("Level Zero {}.{}", version >> 16, version & 0xffff)),
            ("Execution units".to_owned(), units.to_string()),
        ],
    };
    Ok(Some((card, info)))
}
