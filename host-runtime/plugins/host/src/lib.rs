//! Devices that run x86-64 images on the calling thread, with their own copy of mapped data.
//!
//! Such a kernel is an ordinary function that makes its teams and threads through libomp, so every
//! launch is one team of one thread. There are four devices, as in LLVM.

mod call;
mod device_number;
mod library;

use ferry_abi::environment::PARAMETERS_BY_POINTER;
use ferry_os::physical_memory_bytes;
use ferry_plugin::{
    Architecture, Device, DeviceInfo, DeviceOptions, Error, Image, ImageFormat, Launch, Module,
    Plugin, Result,
};
use ferry_plugin_common::cpu::{CpuDevice, Executor};

use crate::library::Library;

const DEVICES: usize = 4;

/// The plugin, which needs no driver.
pub fn discover() -> Result<Box<dyn Plugin>> {
    let memory_bytes = physical_memory_bytes();
    let describe = |index| DeviceInfo {
        name: "Host processor".to_owned(),
        processor: "x86_64".to_owned(),
        uid: format!("x86_64-{index}"),
        memory_bytes,
        clock_hz: 1_000_000_000,
        hardware_parallelism: 1,
        synchronous: true,
        reaches_host_memory: true,
        ..DeviceInfo::default()
    };
    Ok(Box::new(HostPlugin((0..DEVICES).map(describe).collect())))
}

fn damaged(cause: object::Error) -> Error {
    Error::Image(format!("the x86-64 image is damaged: {cause}"))
}

struct HostPlugin(Vec<DeviceInfo>);

impl Plugin for HostPlugin {
    fn devices(&self) -> &[DeviceInfo] {
        &self.0
    }

    fn accepts(&self, _device: usize, image: &Image<'_>) -> Result<()> {
        match (image.architecture, image.format) {
            (Architecture::X86_64, ImageFormat::Elf) => Ok(()),
            _ => Err(Error::Image(format!(
                "the host device cannot run {image}\n\
                 help: build with -fopenmp-targets=x86_64-pc-linux-gnu"
            ))),
        }
    }

    fn open(&self, _device: usize, options: &DeviceOptions) -> Result<Box<dyn Device>> {
        Ok(Box::new(CpuDevice::new(HostExecutor { number: options.number })))
    }
}

struct HostExecutor {
    number: usize,
}

impl Executor for HostExecutor {
    fn load(&self, image: &Image<'_>) -> Result<Box<dyn Module>> {
        Ok(Box::new(Library::load(image.bytes, self.number)?))
    }

    unsafe fn run(&self, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the handle is the address of a loaded kernel, which the arguments suit.
        unsafe {
            match launch.arguments.strip_prefix(&PARAMETERS_BY_POINTER.to_ne_bytes()) {
                Some(words) => call::call_with_pointers(launch.kernel.0, words),
                None => call::call(launch.kernel.0, launch.arguments),
            }
        }
        Ok(())
    }
}
