//! Built modules and their kernels.

use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard};

use ferry_plugin::{Error, Global, Image, Kernel, KernelLimits, Launch, Module, Result};
use ferry_plugin_common::{KernelTable, arguments, clamp_defaults, lock, released, text_of};

use crate::api::*;
use crate::container::{self, Variant};
use crate::context::{Session, address};

/// Without the first the host finds no variable, and without the second the compiler takes every
/// offset into an array for one of 32 bits.
const BUILD_OPTIONS: &str = "-ze-take-global-address -ze-opt-greater-than-4GB-buffer-required";

/// Every parameter of an OpenMP kernel has this size.
const PARAMETER_BYTES: usize = 8;

struct Built {
    session: Arc<Session>,
    handle: ze_module_handle_t,
}

impl Built {
    fn new(session: &Arc<Session>, variant: &Variant<'_>) -> Result<Self> {
        let extra = ferry_settings::read_text("LIBOMPTARGET_LEVEL_ZERO_COMPILATION_OPTIONS");
        let options = [BUILD_OPTIONS, &variant.options, &extra.unwrap_or_default()].join(" ");
        // Neither a variable nor a field of the wrapper can hold a NUL.
        let options = CString::new(options).unwrap_or_default();
        // SPIR-V is read in words, and an image may lie anywhere.
        let mut aligned = vec![0u64; variant.code.len().div_ceil(size_of::<u64>())];
        let (start, bytes) = (aligned.as_mut_ptr().cast::<u8>(), variant.code.len());
        // SAFETY: the words have room for the bytes.
        unsafe { ptr::copy_nonoverlapping(variant.code.as_ptr(), start, bytes) };
        let description = tagged!(
            ze_module_desc_t,
            ZE_STRUCTURE_TYPE_MODULE_DESC,
            format: if variant.is_native { ZE_MODULE_FORMAT_NATIVE } else { ZE_MODULE_FORMAT_IL_SPIRV },
            inputSize: bytes,
            pInputModule: start,
            pBuildFlags: options.as_ptr(),
        );
        let (context, device) = (session.context(), session.card.handle);
        let mut log = BuildLog { session, handle: 0 };
        // SAFETY: the description has its tag, what it names is live, and both results are writable.
        let built = session.get(0, |ze, out| unsafe {
            ze.zeModuleCreate(context, device, &description, out, &raw mut log.handle)
        });
        match built {
            Ok(handle) => Ok(Self { session: Arc::clone(session), handle }),
            Err(Error::Driver(cause)) => {
                let message = format!("the driver rejects the image: {cause}\n{}", log.text()?);
                Err(Error::Image(message.trim_end().to_owned()))
            }
            Err(other) => Err(other),
        }
    }
}

impl Drop for Built {
    fn drop(&mut self) {
        // SAFETY: we own the module, and its kernels held on to it.
        released(self.session.call(|ze| unsafe { ze.zeModuleDestroy(self.handle) }));
    }
}

/// The driver makes one whether the build fails or not, unless it refuses the call itself.
struct BuildLog<'a> {
    session: &'a Session,
    handle: ze_module_build_log_handle_t,
}

impl BuildLog<'_> {
    fn text(&self) -> Result<String> {
        if self.handle == 0 {
            return Ok(String::new());
        }
        // SAFETY: the text is as long as its count says.
        let get =
            |ze: &Api, bytes, out| unsafe { ze.zeModuleBuildLogGetString(self.handle, bytes, out) };
        Ok(text_of(&self.session.list(0, get)?))
    }
}

impl Drop for BuildLog<'_> {
    fn drop(&mut self) {
        if self.handle != 0 {
            // SAFETY: we own the log.
            released(self.session.call(|ze| unsafe { ze.zeModuleBuildLogDestroy(self.handle) }));
        }
    }
}

pub struct ZeModule {
    built: Arc<Built>,
    native: Option<Vec<u8>>,
    kernels: KernelTable<Function>,
}

impl ZeModule {
    /// Only the driver knows which GPU native code is for, so the variants are tried in turn.
    pub fn load(session: &Arc<Session>, image: &Image<'_>) -> Result<Self> {
        let mut refusals = Vec::new();
        for variant in container::variants(image)? {
            match Built::new(session, &variant) {
                Ok(built) => return Self::new(built, !variant.is_native),
                Err(Error::Image(refusal)) => refusals.push(refusal),
                Err(other) => return Err(other),
            }
        }
        Err(Error::Image(refusals.join("\n")))
    }

    fn new(built: Built, was_compiled: bool) -> Result<Self> {
        // SAFETY: the code is as long as its count says.
        let get =
            |ze: &Api, bytes, out| unsafe { ze.zeModuleGetNativeBinary(built.handle, bytes, out) };
        let native = was_compiled.then(|| built.session.list(0, get)).transpose()?;
        // Older drivers have a format that names no processor, which no plugin would take back.
        let native = native.filter(|code| Image::identify(code).is_ok());
        Ok(Self { built: Arc::new(built), native, kernels: KernelTable::default() })
    }

    fn function(&self, name: &CStr) -> Result<Option<(Function, KernelLimits)>> {
        let (session, mut handle) = (&self.built.session, 0);
        let named =
            tagged!(ze_kernel_desc_t, ZE_STRUCTURE_TYPE_KERNEL_DESC, pKernelName: name.as_ptr());
        // SAFETY: the description has its tag, and `handle` is writable.
        let create =
            |ze: &Api| unsafe { ze.zeKernelCreate(self.built.handle, &named, &raw mut handle) };
        if !session.attempt(&[ZE_RESULT_ERROR_INVALID_KERNEL_NAME], create)? {
            return Ok(None);
        }
        let kernel = OwnedKernel { module: Arc::clone(&self.built), handle };
        // The driver makes resident only what the arguments point at, unless it is told that
        // mapped data may hold pointers too.
        let anything = ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED;
        // SAFETY: the kernel is live.
        session.call(|ze| unsafe { ze.zeKernelSetIndirectAccess(handle, anything) })?;
        let blank = tagged!(ze_kernel_properties_t, ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES);
        // SAFETY: the structure has its tag.
        let properties =
            session.get(blank, |ze, out| unsafe { ze.zeKernelGetProperties(handle, out) })?;
        let (card, warp_size) = (session.card.limits, properties.maxSubgroupSize.max(1));
        let max_threads = match warp_size.saturating_mul(properties.maxNumSubgroups) {
            0 => card.max_threads,
            most => most.min(card.max_threads),
        };
        let limits =
            KernelLimits { warp_size, min_default_threads: warp_size, max_threads, ..card };
        let parameters = properties.numKernelArgs as usize;
        Ok(Some((Function { kernel: Mutex::new(kernel), parameters }, clamp_defaults(limits))))
    }
}

impl Module for ZeModule {
    fn kernel(&self, name: &CStr) -> Result<Option<Kernel>> {
        self.kernels.get(name, || self.function(name))
    }

    fn global(&self, name: &CStr) -> Result<Option<Global>> {
        // The specification has the first, and Intel's driver gives the second.
        let absent = [ZE_RESULT_ERROR_INVALID_GLOBAL_NAME, ZE_RESULT_ERROR_INVALID_ARGUMENT];
        let (mut bytes, mut start) = (0, ptr::null_mut());
        // SAFETY: both results are writable, and we own the module.
        let found = self.built.session.attempt(&absent, |ze| unsafe {
            let module = self.built.handle;
            ze.zeModuleGetGlobalPointer(module, name.as_ptr(), &raw mut bytes, &raw mut start)
        })?;
        Ok(found.then(|| Global { address: address(start), bytes }))
    }

    /// An image that has any is refused.
    fn run_constructors(&self) -> Result<()> {
        Ok(())
    }

    /// An image that has any is refused.
    fn run_destructors(&self) -> Result<()> {
        Ok(())
    }

    fn compiled_image(&self) -> Option<&[u8]> {
        self.native.as_deref()
    }
}

pub struct OwnedKernel {
    module: Arc<Built>,
    pub handle: ze_kernel_handle_t,
}

impl Drop for OwnedKernel {
    fn drop(&mut self) {
        // SAFETY: we own the kernel, and a module outlives all work that uses it.
        released(self.module.session.call(|ze| unsafe { ze.zeKernelDestroy(self.handle) }));
    }
}

pub struct Function {
    /// It holds the arguments and team size of its next launch, so one thread at a time has it.
    kernel: Mutex<OwnedKernel>,
    parameters: usize,
}

impl Function {
    /// The kernel, set up for `launch`.
    pub fn prepare(&self, launch: &Launch<'_>) -> Result<MutexGuard<'_, OwnedKernel>> {
        let values = arguments(launch, self.parameters * PARAMETER_BYTES)?;
        let kernel = lock(&self.kernel);
        let (session, handle, [x, y, z]) =
            (&kernel.module.session, kernel.handle, launch.grid.threads);
        // SAFETY: the kernel is live.
        session.call(|ze| unsafe { ze.zeKernelSetGroupSize(handle, x, y, z) })?;
        for (index, value) in (0..).zip(values.as_chunks::<PARAMETER_BYTES>().0) {
            let value = u64::from_ne_bytes(*value);
            // SAFETY: the value is as large as we say, and is copied.
            session.call(|ze| unsafe {
                ze.zeKernelSetArgumentValue(
                    handle,
                    index,
                    PARAMETER_BYTES,
                    ptr::from_ref(&value).cast(),
                )
            })?;
        }
        Ok(kernel)
    }
}
