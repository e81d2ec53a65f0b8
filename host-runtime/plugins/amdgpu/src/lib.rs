//! AMD GPUs, through ROCm's HSA runtime.
//!
//! - HSA has no streams. Each operation has a completion signal and waits for that of the one
//!   before: copies in the runtime's copy engines, kernels in a few shared queues of AQL packets.
//! - A kernel's argument block is laid out by the metadata of its code object, never by offsets of
//!   our own.
//! - A faulting kernel never completes its signal. The runtime tells of it on a thread of its own, so
//!   every wait is made in slices, with a look at the device's [`health`] between them.

mod agent;
#[doc(hidden)]
pub mod api;
mod arguments;
mod backend;
#[doc(hidden)]
pub mod code_object;
mod discovery;
mod executable;
mod function;
mod gpu;
mod health;
mod image;
mod locks;
mod memory;
mod module;
mod queue;
mod runtime;
mod settings;
mod signal;
mod stream;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ferry_plugin::{Device, DeviceInfo, DeviceOptions, Image, Plugin, Result};
use ferry_plugin_common::GpuDevice;

use crate::discovery::Card;
use crate::gpu::Gpu;
use crate::runtime::Runtime;

const SONAME: &str = "libhsa-runtime64.so.1";

/// Opens the installed runtime. The error says why there is no AMD GPU to use.
pub fn discover() -> Result<Box<dyn Plugin>> {
    // The bare name comes first. It finds the copy that HIP has loaded, and a process can have only one.
    let candidates = [SONAME.into(), ferry_toolchain::rocm::root().join("lib").join(SONAME)];
    // SAFETY: these are names of ROCm's runtime.
    unsafe { discover_among(&candidates) }
}

/// As [`discover`], with the runtime in `library`.
///
/// # Safety
/// `library` implements HSA with AMD's extensions.
pub unsafe fn discover_in(library: &Path) -> Result<Box<dyn Plugin>> {
    // SAFETY: the two contracts are the same.
    unsafe { discover_among(&[library.to_owned()]) }
}

/// # Safety
/// As for [`discover_in`], of each candidate.
unsafe fn discover_among(candidates: &[PathBuf]) -> Result<Box<dyn Plugin>> {
    // SAFETY: the caller vouches for the libraries.
    let runtime = Arc::new(unsafe { Runtime::open(candidates) }?);
    let (cards, infos): (Vec<_>, _) = discovery::cards(&runtime)?.into_iter().unzip();
    Ok(Box::new(AmdgpuPlugin { runtime, cards: cards.into(), infos }))
}

struct AmdgpuPlugin {
    runtime: Arc<Runtime>,
    cards: Arc<[Card]>,
    infos: Vec<DeviceInfo>,
}

impl Plugin for AmdgpuPlugin {
    fn devices(&self) -> &[DeviceInfo] {
        &self.infos
    }

    fn accepts(&self, device: usize, image: &Image<'_>) -> Result<()> {
        image::check(image, &self.cards[device]).map(drop)
    }

    fn prefers(&self, device: usize, image: &Image<'_>) -> bool {
        image::is_built_for(image, &self.cards[device])
    }

    fn open(&self, device: usize, options: &DeviceOptions) -> Result<Box<dyn Device>> {
        Gpu::open(&self.runtime, &self.cards, device, options).map(GpuDevice::boxed)
    }
}
