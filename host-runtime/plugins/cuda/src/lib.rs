//! NVIDIA GPUs, through the CUDA driver.
//!
//! - Handles, structures and enumerations are `cudarc`'s. The entry points are bound here, because
//!   its loader tries the toolkit's link stub before the driver and panics on a missing symbol, and
//!   its status is a closed enumeration, which a newer driver would break.
//! - Each device is used through its primary context, so memory and streams are shared with the CUDA
//!   runtime and its libraries. A context that the program had made current stays so.
//! - Streams do not wait for CUDA's default stream.

mod api;
mod backend;
mod constructors;
mod context;
mod discovery;
mod driver;
mod event;
mod function;
mod gpu;
mod image;
mod loaded;
mod memory;
mod module;
mod owned;
mod pinning;
mod stack;
mod stream;

use std::path::Path;
use std::sync::Arc;

use ferry_plugin::{Device, DeviceInfo, DeviceOptions, Image, Plugin, Result};
use ferry_plugin_common::GpuDevice;

#[doc(hidden)]
pub use api::header_check;

use crate::discovery::Card;
use crate::driver::Driver;
use crate::gpu::Gpu;

/// Opens the installed driver. The error says why there is no NVIDIA GPU to use.
pub fn discover() -> Result<Box<dyn Plugin>> {
    // SAFETY: that is the name of NVIDIA's driver.
    unsafe { discover_in(Path::new("libcuda.so.1")) }
}

/// As [`discover`], with the driver in `library`.
///
/// # Safety
/// `library` implements the CUDA driver API.
pub unsafe fn discover_in(library: &Path) -> Result<Box<dyn Plugin>> {
    // SAFETY: the caller vouches for the library.
    let driver = Arc::new(unsafe { Driver::open(library) }?);
    let (cards, infos) = discovery::cards(&driver)?.into_iter().unzip();
    Ok(Box::new(CudaPlugin { driver, cards, infos }))
}

struct CudaPlugin {
    driver: Arc<Driver>,
    cards: Vec<Card>,
    infos: Vec<DeviceInfo>,
}

impl Plugin for CudaPlugin {
    fn devices(&self) -> &[DeviceInfo] {
        &self.infos
    }

    fn accepts(&self, device: usize, image: &Image<'_>) -> Result<()> {
        image::check(image, self.cards[device].capability, self.driver.version)
    }

    fn prefers(&self, device: usize, image: &Image<'_>) -> bool {
        image::is_built_for(image, self.cards[device].capability)
    }

    fn open(&self, device: usize, options: &DeviceOptions) -> Result<Box<dyn Device>> {
        Gpu::open(&self.driver, &self.cards, device, options).map(GpuDevice::boxed)
    }
}
