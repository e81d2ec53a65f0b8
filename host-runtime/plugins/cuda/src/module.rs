//! An image on one GPU: compiled if need be, and loaded.

use std::ffi::CStr;
use std::sync::Arc;

use ferry_jit::gpu::PtxTarget;
use ferry_plugin::{Global, Image, ImageFormat, Kernel, Module, Result};
use ferry_plugin_common::KernelTable;

use crate::constructors::Phase;
use crate::function::Function;
use crate::gpu::Gpu;
use crate::loaded::Loaded;
use crate::{image, stack};

pub struct CudaModule {
    gpu: Arc<Gpu>,
    loaded: Loaded,
    was_compiled: bool,
    kernels: KernelTable<Function>,
}

impl CudaModule {
    pub fn load(gpu: &Arc<Gpu>, image: &Image<'_>) -> Result<Self> {
        let (card, driver) = (gpu.card.capability, gpu.context.driver.version);
        image::check(image, card, driver)?;
        if image.format != ImageFormat::Bitcode {
            return Self::load_checked(gpu, image, false);
        }
        let compiled = PtxTarget::best_for(card, driver)?.compile(image.bytes)?;
        // It may be any file that LIBOMPTARGET_JIT_REPLACEMENT_OBJECT names.
        let compiled = Image::identify(&compiled)?;
        image::check_loadable(&compiled, card, driver)?;
        Self::load_checked(gpu, &compiled, true)
    }

    fn load_checked(gpu: &Arc<Gpu>, image: &Image<'_>, was_compiled: bool) -> Result<Self> {
        if !gpu.stack_is_chosen {
            stack::make_room(&gpu.context, image.bytes)?;
        }
        // SAFETY: `load` has checked that the image is not cut short.
        let loaded = unsafe { Loaded::new(&gpu.context, image.bytes) }?;
        Ok(Self { gpu: Arc::clone(gpu), loaded, was_compiled, kernels: KernelTable::default() })
    }
}

impl Module for CudaModule {
    fn kernel(&self, name: &CStr) -> Result<Option<Kernel>> {
        self.kernels.get(name, || self.loaded.function(name, self.gpu.card.limits))
    }

    fn global(&self, name: &CStr) -> Result<Option<Global>> {
        self.loaded.global(name)
    }

    fn run_constructors(&self) -> Result<()> {
        Phase::CONSTRUCTORS.run(&self.gpu, &self.loaded)
    }

    fn run_destructors(&self) -> Result<()> {
        Phase::DESTRUCTORS.run(&self.gpu, &self.loaded)
    }

    fn compiled_image(&self) -> Option<&[u8]> {
        self.was_compiled.then(|| &*self.loaded.code)
    }
}
