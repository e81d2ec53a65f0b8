//! The list of virtual devices.

use ferry_os::physical_memory_bytes;
use ferry_plugin::{Device, DeviceInfo, DeviceOptions, Image, Plugin, Result};
use ferry_plugin_common::cpu::CpuDevice;

use crate::card::MAX_THREADS;
use crate::device::{VirtualGpu, check_image};
use crate::services::CLOCK_HZ;
use crate::settings::Settings;

/// The virtual GPU, which is always there. LLVM is not looked for until an image needs compiling.
pub fn discover() -> Result<Box<dyn Plugin>> {
    let settings = Settings::from_environment();
    let devices = (0..settings.devices).map(|index| describe(index, settings)).collect();
    Ok(Box::new(VirtualGpus { settings, devices }))
}

struct VirtualGpus {
    settings: Settings,
    devices: Vec<DeviceInfo>,
}

fn describe(index: usize, settings: Settings) -> DeviceInfo {
    let mut details = vec![
        ("Runs".to_owned(), "NVPTX and AMDGPU bitcode".to_owned()),
        ("Cores".to_owned(), settings.cores.to_string()),
    ];
    details.extend(settings.seed.map(|seed| ("Seed".to_owned(), seed.to_string())));
    DeviceInfo {
        name: "Virtual GPU".to_owned(),
        processor: "vgpu".to_owned(),
        uid: format!("vgpu-{index}"),
        memory_bytes: physical_memory_bytes(),
        clock_hz: CLOCK_HZ,
        hardware_parallelism: settings.cores as u64 * u64::from(MAX_THREADS / 32),
        synchronous: true,
        reaches_host_memory: true,
        details,
    }
}

impl Plugin for VirtualGpus {
    fn devices(&self) -> &[DeviceInfo] {
        &self.devices
    }

    fn accepts(&self, _device: usize, image: &Image<'_>) -> Result<()> {
        check_image(image)
    }

    fn open(&self, device: usize, options: &DeviceOptions) -> Result<Box<dyn Device>> {
        Ok(Box::new(CpuDevice::new(VirtualGpu::new(self.settings, &self.devices[device], options))))
    }
}
