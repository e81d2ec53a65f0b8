//! Loaded images and their kernels.

use std::ffi::{CStr, c_int, c_void};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use ferry_jit::gpu::PtxTarget;
use ferry_plugin::{
    DeviceAddr, Error, Global, Image, ImageFormat, Kernel, KernelLimits, Launch, Module, Result,
};
use ferry_plugin_common::{KernelTable, clamp_defaults, released, text_of};

use crate::api::CUfunction_attribute::*;
use crate::api::*;
use crate::backend::Gpu;
use crate::constructors::Phase;
use crate::context::{Context, Handle};

pub struct CudaModule {
    pub gpu: Arc<Gpu>,
    handle: Handle<CUmodule>,
    /// The driver loads kernels when they are first used, so it may come back to this.
    pub code: Code,
    was_compiled: bool,
    kernels: KernelTable<Function>,
}

/// An image as the driver wants it: aligned, and with a NUL to end PTX.
pub struct Code {
    words: Vec<u64>,
    bytes: usize,
}

impl Code {
    fn new(image: &[u8]) -> Self {
        let (whole, rest) = image.as_chunks();
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        let words = whole.iter().copied().chain([last]).map(u64::from_ne_bytes).collect();
        Self { words, bytes: image.len() }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the words hold at least this many bytes.
        unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast(), self.bytes) }
    }
}

impl CudaModule {
    pub fn load(gpu: &Arc<Gpu>, image: &Image<'_>) -> Result<Self> {
        let (capability, version) = (gpu.card.capability, gpu.context.driver.version);
        // The driver is not told the size, so it must never see an image that is cut short.
        crate::image::check(image, capability, version)?;
        let was_compiled = image.format == ImageFormat::Bitcode;
        let code = if was_compiled {
            let compiled = PtxTarget::best_for(capability, version)?.compile(image.bytes)?;
            // It may be any file that LIBOMPTARGET_JIT_REPLACEMENT_OBJECT names.
            let compiled = Image::identify(&compiled)?;
            crate::image::check(&compiled, capability, version)?;
            Code::new(compiled.bytes)
        } else {
            Code::new(image.bytes)
        };
        if !gpu.stack_is_chosen {
            crate::stack::make_room(&gpu.context, code.bytes())?;
        }
        let handle = Handle(load_code(&gpu.context, &code)?);
        let kernels = KernelTable::default();
        Ok(Self { gpu: Arc::clone(gpu), handle, code, was_compiled, kernels })
    }

    pub fn function(&self, name: &CStr) -> Result<Option<(Function, KernelLimits)>> {
        let (context, mut raw) = (&self.gpu.context, ptr::null_mut());
        // SAFETY: `raw` is writable, and we own the module.
        let find = |cuda: &Api| unsafe {
            cuda.cuModuleGetFunction(&raw mut raw, self.handle.0, name.as_ptr())
        };
        if !context.attempt(&[CUDA_ERROR_NOT_FOUND], find)? {
            return Ok(None);
        }
        let attribute = |attribute| {
            // SAFETY: `out` is writable, and the function is live.
            let value =
                context.get(|cuda, out| unsafe { cuda.cuFuncGetAttribute(out, attribute, raw) });
            value.map(c_int::unsigned_abs)
        };
        let card = self.gpu.card.limits;
        let limits = clamp_defaults(KernelLimits {
            max_threads: attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            max_dynamic_shared_bytes: card
                .max_dynamic_shared_bytes
                .saturating_sub(attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?),
            ..card
        });
        let function = Function {
            handle: Handle(raw),
            parameter_bytes: parameter_bytes(context, raw)?,
            granted_shared_bytes: attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?
                .into(),
            max_shared_bytes: limits.max_dynamic_shared_bytes,
        };
        Ok(Some((function, limits)))
    }
}

fn load_code(context: &Context, code: &Code) -> Result<CUmodule> {
    let mut log = [0; 4096];
    let mut options =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values: [*mut c_void; 2] =
        [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len())];
    // SAFETY: the image has been checked, there are two options, and the log is as large as they say.
    let module = context.get(|cuda, out| unsafe {
        let image = code.words.as_ptr().cast();
        cuda.cuModuleLoadDataEx(out, image, 2, options.as_mut_ptr(), values.as_mut_ptr())
    });
    module.map_err(|error| match error {
        Error::Driver(cause) => {
            let (log, version) = (text_of(&log), context.driver.version);
            let advice = if log.is_empty() && !cause.contains("help:") {
                &format!(
                    "help: the driver has CUDA {version}; build with no newer toolkit than that"
                )
            } else {
                log.trim_end()
            };
            Error::Image(
                format!("the driver rejects the image: {cause}\n{advice}").trim_end().into(),
            )
        }
        other => other,
    })
}

/// Where the last parameter ends, if the driver is new enough to tell.
fn parameter_bytes(context: &Context, function: CUfunction) -> Result<Option<usize>> {
    context.enter(|driver| {
        let mut end = 0;
        for index in 0.. {
            let (mut offset, mut bytes) = (0, 0);
            // SAFETY: both are writable, and the function is live.
            let returned = unsafe {
                driver.api.cuFuncGetParamInfo(function, index, &raw mut offset, &raw mut bytes)
            };
            let Some(returned) = returned else { return Ok(None) };
            if !driver.succeeded(returned, &[CUDA_ERROR_INVALID_VALUE])? {
                break;
            }
            end = offset + bytes;
        }
        Ok(Some(end))
    })
}

impl Module for CudaModule {
    fn kernel(&self, name: &CStr) -> Result<Option<Kernel>> {
        self.kernels.get(name, || self.function(name))
    }

    fn global(&self, name: &CStr) -> Result<Option<Global>> {
        let (mut address, mut bytes) = (0, 0);
        // SAFETY: both are writable, and we own the module.
        let found = self.gpu.context.attempt(&[CUDA_ERROR_NOT_FOUND], |cuda| unsafe {
            cuda.cuModuleGetGlobal_v2(
                &raw mut address,
                &raw mut bytes,
                self.handle.0,
                name.as_ptr(),
            )
        })?;
        Ok(found.then_some(Global { address: DeviceAddr(address), bytes }))
    }

    fn run_constructors(&self) -> Result<()> {
        Phase::CONSTRUCTORS.run(self)
    }

    fn run_destructors(&self) -> Result<()> {
        Phase::DESTRUCTORS.run(self)
    }

    fn compiled_image(&self) -> Option<&[u8]> {
        self.was_compiled.then(|| self.code.bytes())
    }
}

impl Drop for CudaModule {
    fn drop(&mut self) {
        // SAFETY: we own the module, which outlives all work that uses it.
        released(self.gpu.context.call(|cuda| unsafe { cuda.cuModuleUnload(self.handle.0) }));
    }
}

pub struct Function {
    handle: Handle<CUfunction>,
    parameter_bytes: Option<usize>,
    /// The driver gives a team more than 48 KiB of shared memory only when asked beforehand.
    granted_shared_bytes: AtomicU32,
    max_shared_bytes: u32,
}

impl Function {
    pub fn raw(&self) -> CUfunction {
        self.handle.0
    }

    /// Gets ready for `launch`, and returns its arguments without any that the driver would refuse.
    pub fn prepare<'a>(&self, context: &Context, launch: &Launch<'a>) -> Result<&'a [u8]> {
        if launch.dynamic_shared_bytes > self.granted_shared_bytes.load(Ordering::Acquire) {
            // Always the most, so that threads that race here cannot lower it for one another.
            let (attribute, bytes) =
                (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, self.max_shared_bytes);
            // SAFETY: the function is live.
            context.call(|cuda| unsafe {
                cuda.cuFuncSetAttribute(self.raw(), attribute, bytes as c_int)
            })?;
            self.granted_shared_bytes.store(bytes, Ordering::Release);
        }
        match self.parameter_bytes {
            Some(bytes) => ferry_plugin_common::arguments(launch, bytes),
            None => Ok(launch.arguments),
        }
    }
}
