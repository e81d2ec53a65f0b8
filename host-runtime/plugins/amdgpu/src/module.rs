//! An image on one GPU: compiled if need be, and loaded.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::Arc;

use ferry_plugin::{Global, Image, Kernel, KernelLimits, Module, Result};
use ferry_plugin_common::{KernelTable, run_alone};

use crate::code_object::KernelMetadata;
use crate::executable::Executable;
use crate::function::{self, Function};
use crate::gpu::Gpu;
use crate::image::{self, Runnable};
use crate::stream::HsaStream;

pub struct HsaModule {
    gpu: Arc<Gpu>,
    executable: Executable,
    was_compiled: bool,
    metadata: HashMap<String, KernelMetadata>,
    kernels: KernelTable<Function>,
}

impl HsaModule {
    pub fn load(gpu: &Arc<Gpu>, image: &Image<'_>) -> Result<Self> {
        let card = gpu.agent.card();
        let (compiled, code) = match image::check(image, card)? {
            Runnable::Native(code) => (None, code),
            Runnable::Bitcode(target) => {
                let compiled = target.compile(image.bytes)?;
                let code = image::code_object_for(card, &compiled)?;
                (Some(compiled), code)
            }
        };
        let elf = code.as_oldest_version(compiled.as_deref().unwrap_or(image.bytes));
        Ok(Self {
            gpu: Arc::clone(gpu),
            executable: Executable::load(&gpu.agent, elf)?,
            was_compiled: compiled.is_some(),
            metadata: code.kernels.into_iter().map(|it| (it.name.clone(), it)).collect(),
            kernels: KernelTable::default(),
        })
    }

    fn function(&self, name: &CStr) -> Result<Option<(Function, KernelLimits)>> {
        let Some(kernel) = self.metadata.get(&*name.to_string_lossy()) else { return Ok(None) };
        let descriptor = CString::new(kernel.symbol.as_str()).unwrap_or_default();
        let Some(descriptor) = self.executable.descriptor(&descriptor)? else { return Ok(None) };
        let limits = function::limits(kernel, self.gpu.agent.card().limits)?;
        Ok(Some((Function::new(kernel, descriptor, self.gpu.stack_bytes), limits)))
    }

    /// LLVM gathers constructors, and destructors, into a kernel that calls them in order.
    fn run_list(&self, name: &CStr) -> Result<()> {
        let Some((kernel, _)) = self.function(name)? else { return Ok(()) };
        // SAFETY: these kernels take no arguments.
        unsafe { run_alone(&mut HsaStream::new(&self.gpu), &kernel) }
    }
}

impl Module for HsaModule {
    fn kernel(&self, name: &CStr) -> Result<Option<Kernel>> {
        self.kernels.get(name, || self.function(name))
    }

    fn global(&self, name: &CStr) -> Result<Option<Global>> {
        self.executable.variable(name)
    }

    fn run_constructors(&self) -> Result<()> {
        self.run_list(c"amdgcn.device.init")
    }

    fn run_destructors(&self) -> Result<()> {
        self.run_list(c"amdgcn.device.fini")
    }

    fn compiled_image(&self) -> Option<&[u8]> {
        self.was_compiled.then_some(&self.executable.code)
    }
}
