//! What the driver tells of its GPUs without starting them.

use std::ffi::c_int;

use ferry_jit::gpu::Capability;
use ferry_plugin::{DeviceInfo, KernelLimits, Result};
use ferry_plugin_common::{Calls, default_grid, text_of, uuid_text};

use crate::api::CUdevice_attribute::*;
use crate::api::{CUdevice, CUuuid};
use crate::driver::{Driver, no_device};

/// The rate of `%globaltimer`, which counts nanoseconds.
const CLOCK_HZ: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub struct Card {
    pub handle: CUdevice,
    pub capability: Capability,
    /// Those of a kernel that needs no registers and no static shared memory.
    pub limits: KernelLimits,
    pub default_heap_bytes: u64,
}

pub fn cards(driver: &Driver) -> Result<Vec<(Card, DeviceInfo)>> {
    // SAFETY: `out` is writable.
    match driver.get(|cuda, out| unsafe { cuda.cuDeviceGetCount(out) })? {
        0 => Err(no_device()),
        count => (0..count).map(|ordinal| describe(driver, ordinal)).collect(),
    }
}

fn describe(driver: &Driver, ordinal: c_int) -> Result<(Card, DeviceInfo)> {
    // SAFETY: `out` is writable.
    let handle = driver.get(|cuda, out| unsafe { cuda.cuDeviceGet(out, ordinal) })?;
    let attribute = |attribute| {
        // SAFETY: `out` is writable.
        let value =
            driver.get(|cuda, out| unsafe { cuda.cuDeviceGetAttribute(out, attribute, handle) });
        value.map(c_int::unsigned_abs)
    };
    let capability = Capability {
        major: attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        minor: attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    };
    let warp_size = attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?;
    let limits = KernelLimits {
        warp_size,
        default_threads: default_grid::NVIDIA_THREADS,
        min_default_threads: default_grid::FEWEST_THREADS,
        max_threads: attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        default_teams: default_grid::NVIDIA_TEAMS,
        max_iterations_per_thread: None,
        max_teams: attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
        max_dynamic_shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
            .max(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
    };
    let processors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
    let resident = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)? / warp_size;
    // SAFETY: `out` is writable.
    let memory = driver.get(|cuda, out| unsafe { cuda.cuDeviceTotalMem_v2(out, handle) })?;
    let info = DeviceInfo {
        name: name(driver, handle)?,
        processor: capability.to_string(),
        uid: uid(driver, handle)?,
        memory_bytes: memory as u64,
        clock_hz: CLOCK_HZ,
        hardware_parallelism: (processors * resident).into(),
        synchronous: false,
        reaches_host_memory: attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)? != 0,
        details: vec![
            ("Driver".to_owned(), format!("CUDA {}", driver.version)),
            ("Multiprocessors".to_owned(), processors.to_string()),
        ],
    };
    let default_heap_bytes = info.default_heap_bytes();
    Ok((Card { handle, capability, limits, default_heap_bytes }, info))
}

fn name(driver: &Driver, device: CUdevice) -> Result<String> {
    let mut name = [0; 256];
    // SAFETY: the driver is told the size of `name`.
    driver.call(|cuda| unsafe {
        cuda.cuDeviceGetName(name.as_mut_ptr(), name.len() as c_int, device)
    })?;
    Ok(text_of(&name))
}

/// As `nvidia-smi -L` prints it.
fn uid(driver: &Driver, device: CUdevice) -> Result<String> {
    let blank = CUuuid { bytes: [0; 16] };
    // SAFETY: `out` is writable.
    let uuid =
        driver.complete(blank, |cuda, out| unsafe { cuda.cuDeviceGetUuid_v2(out, device) })?;
    Ok(format!("GPU-{}", uuid_text(uuid.bytes.map(|byte| byte as u8))))
}
