//! An image in the driver's hands, and its symbols.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Arc;

use ferry_plugin::{DeviceAddr, Error, Global, KernelLimits, Result};
use ferry_plugin_common::{AlignedBytes, Calls, text_of};

use crate::api::*;
use crate::context::Context;
use crate::function::Function;
use crate::owned::Owned;

pub struct Loaded {
    module: Owned<CUmodule>,
    /// The driver loads kernels when they are first used, so it may come back to this.
    pub code: AlignedBytes,
}

impl Loaded {
    /// # Safety
    /// `image` is whole, since the driver is not told its size.
    pub unsafe fn new(context: &Arc<Context>, image: &[u8]) -> Result<Self> {
        use CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
        let (code, mut log) = (AlignedBytes::new(image), [0; 4096]);
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values: [*mut c_void; 2] =
            [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len())];
        let (image, options, values) = (code.as_ptr(), options.as_mut_ptr(), values.as_mut_ptr());
        // SAFETY: the caller vouches for the image, and the log is as large as the two options say.
        let raw = context
            .get(|cuda, out| unsafe {
                cuda.cuModuleLoadDataEx(out, image.cast(), 2, options, values)
            })
            .map_err(|error| rejection(context, error, &text_of(&log)))?;
        // SAFETY: it is a new module, and a module outlives all work that uses it.
        Ok(Self { module: unsafe { Owned::new(context, raw, Api::cuModuleUnload) }, code })
    }

    /// The result may be launched for as long as `self` lives.
    pub fn function(
        &self,
        name: &CStr,
        card: KernelLimits,
    ) -> Result<Option<(Function, KernelLimits)>> {
        let context = &self.module.context;
        // SAFETY: `out` is writable, and we own the module.
        let raw = context.find(&[CUDA_ERROR_NOT_FOUND], |cuda, out| unsafe {
            cuda.cuModuleGetFunction(out, self.module.raw(), name.as_ptr())
        })?;
        // SAFETY: it is of our module, and whoever launches it vouches that this lives.
        raw.map(|raw| unsafe { Function::new(context, raw, card) }).transpose()
    }

    pub fn global(&self, name: &CStr) -> Result<Option<Global>> {
        let mut bytes = 0;
        // SAFETY: both results are writable, and we own the module.
        let address = self.module.context.find(&[CUDA_ERROR_NOT_FOUND], |cuda, out| unsafe {
            cuda.cuModuleGetGlobal_v2(out, &raw mut bytes, self.module.raw(), name.as_ptr())
        })?;
        Ok(address.map(|address| Global { address: DeviceAddr(address), bytes }))
    }
}

/// Adds the compiler's `log` to its `error`, or else the likeliest remedy.
fn rejection(context: &Context, error: Error, log: &str) -> Error {
    let Error::Driver(cause) = error else { return error };
    let mut text = format!("the driver rejects the image: {cause}\n{log}");
    if log.is_empty() && !cause.contains("help:") {
        let version = context.driver.version;
        text +=
            &format!("help: the driver has CUDA {version}; build with no newer toolkit than that");
    }
    Error::Image(text.trim_end().to_owned())
}
