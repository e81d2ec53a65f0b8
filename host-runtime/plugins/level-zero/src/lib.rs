//! Intel GPUs, through Level Zero.
//!
//! - It uses only version 1.2 of the API. A stream is an immediate command list, in which each
//!   command waits for the event of the one before.
//! - The devices of one driver share a context, so that they can copy to one another.
//! - Ferry's device runtime has no SPIR-V build. An image that needs one is refused by name, as is
//!   all else that Level Zero cannot do: pinning, dynamic shared memory and constructors.

#[doc(hidden)]
pub mod api;
mod backend;
mod built;
mod container;
mod context;
mod discovery;
mod event;
mod function;
mod gpu;
mod loader;
mod module;
mod session;
mod spirv;
mod stream;

use std::path::Path;
use std::sync::Arc;

use ferry_plugin::{Device, DeviceInfo, DeviceOptions, Image, Plugin, Result};
use ferry_plugin_common::GpuDevice;

use crate::discovery::Card;
use crate::gpu::Gpu;
use crate::loader::Loader;

/// Opens the installed loader. The error says why there is no Intel GPU to use.
pub fn discover() -> Result<Box<dyn Plugin>> {
    // SAFETY: that is the name of Level Zero's loader.
    unsafe { discover_in(Path::new("libze_loader.so.1")) }
}

/// As [`discover`], with the loader in `library`.
///
/// # Safety
/// `library` implements Level Zero.
pub unsafe fn discover_in(library: &Path) -> Result<Box<dyn Plugin>> {
    // SAFETY: the caller vouches for the library.
    let loader = Arc::new(unsafe { Loader::open(library) }?);
    let (cards, infos) = discovery::cards(&loader)?.into_iter().unzip();
    Ok(Box::new(LevelZeroPlugin { cards, infos }))
}

struct LevelZeroPlugin {
    cards: Vec<Card>,
    infos: Vec<DeviceInfo>,
}

impl Plugin for LevelZeroPlugin {
    fn devices(&self) -> &[DeviceInfo] {
        &self.infos
    }

    fn accepts(&self, _device: usize, image: &Image<'_>) -> Result<()> {
        container::variants(image).map(drop)
    }

    /// The driver sizes stacks by itself, and has no heap.
    fn open(&self, device: usize, _options: &DeviceOptions) -> Result<Box<dyn Device>> {
        Gpu::open(&self.cards, device).map(GpuDevice::boxed)
    }
}
