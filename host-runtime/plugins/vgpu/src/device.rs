//! One virtual device.

use std::sync::Arc;

use ferry_plugin::cpu::Executor;
use ferry_plugin::{DeviceOptions, HostAddr, Image, Launch, Module, Result};

use crate::module::{LoadedImage, LoadedKernel};
use crate::plugin::check_image;
use crate::services::Heap;
use crate::settings::Settings;
use crate::{monitor, run};

/// As in CUDA.
const DEFAULT_HEAP_BYTES: u64 = 8 << 20;

/// Twice the local memory that an NVIDIA thread can have. Only what is touched costs memory.
const BASE_STACK_BYTES: u64 = 1 << 20;

/// What the kernels of one device share.
pub struct Machine {
    pub settings: Settings,
    pub stack_bytes: usize,
    pub heap: Heap,
}

pub struct VirtualGpu(Arc<Machine>);

impl VirtualGpu {
    pub fn new(settings: Settings, options: &DeviceOptions) -> Self {
        // A frame is larger on x86-64, which has fewer registers.
        let extra_stack = options.stack_bytes.unwrap_or(0).saturating_mul(2);
        // AMDGPU code holds a stack address in 32 bits.
        let stack_bytes = BASE_STACK_BYTES.saturating_add(extra_stack).min(1 << 31) as usize;
        let heap = Heap::new(options.heap_bytes.unwrap_or(DEFAULT_HEAP_BYTES));
        Self(Arc::new(Machine { settings, stack_bytes, heap }))
    }
}

impl Executor for VirtualGpu {
    fn load(&self, image: &Image<'_>) -> Result<Box<dyn Module>> {
        check_image(image)?;
        Ok(Box::new(LoadedImage::load(&self.0, image)?))
    }

    unsafe fn run(&self, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the caller says that the kernel's module is live and the arguments suit it.
        unsafe { run::launch(LoadedKernel::of(launch.kernel), launch) }
    }

    fn on_allocate(&self, address: HostAddr, bytes: usize) {
        monitor::installed().iter().for_each(|it| it.on_allocate(address.0..address.0 + bytes));
    }

    fn on_free(&self, address: HostAddr, bytes: usize) {
        monitor::installed().iter().for_each(|it| it.on_free(address.0..address.0 + bytes));
    }
}
