//! One virtual device.

use std::sync::Arc;

use ferry_plugin::{
    Architecture, DeviceInfo, DeviceOptions, Error, HostAddr, Image, ImageFormat, Launch, Limit,
    Module, Result,
};
use ferry_plugin_common::cpu::Executor;

use crate::kernel::LoadedKernel;
use crate::machine::Machine;
use crate::module::LoadedImage;
use crate::settings::Settings;
use crate::{events, run};

pub struct VirtualGpu(Arc<Machine>);

impl VirtualGpu {
    pub fn new(settings: Settings, info: &DeviceInfo, options: &DeviceOptions) -> Self {
        Self(Arc::new(Machine::new(settings, info, options)))
    }
}

impl Executor for VirtualGpu {
    fn load(&self, image: &Image<'_>) -> Result<Box<dyn Module>> {
        check_image(image)?;
        Ok(Box::new(LoadedImage::load(&self.0, image)?))
    }

    fn set_limit(&self, limit: Limit, bytes: u64) -> Result<()> {
        self.0.set_limit(limit, bytes);
        Ok(())
    }

    unsafe fn run(&self, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the caller says that the kernel's module is live and the arguments suit it.
        unsafe { run::launch(LoadedKernel::of(launch.kernel), launch) }
    }

    fn on_allocate(&self, address: HostAddr, bytes: usize) {
        events::subscribers().iter().for_each(|it| it.on_allocate(address.0..address.0 + bytes));
    }

    fn on_free(&self, address: HostAddr, bytes: usize) {
        events::subscribers().iter().for_each(|it| it.on_free(address.0..address.0 + bytes));
    }
}

pub fn check_image(image: &Image<'_>) -> Result<()> {
    let help = match (image.architecture, image.format) {
        (Architecture::Nvptx | Architecture::Amdgpu, ImageFormat::Bitcode) => return Ok(()),
        (Architecture::Nvptx | Architecture::Amdgpu, _) => {
            "build the program with `ferry cc` and without `--aot`, or add `-fopenmp-target-jit`"
        }
        _ => "build the program with `ferry cc --offload-arch=sm_90` or `--offload-arch=gfx90a`",
    };
    Err(Error::Image(format!(
        "the virtual GPU runs NVPTX and AMDGPU bitcode, but the image is {image}\nhelp: {help}"
    )))
}
