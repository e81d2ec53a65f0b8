//! A module that the driver has built, or the log of its failure.

use std::ffi::CString;
use std::sync::Arc;

use ferry_plugin::{Error, Result};
use ferry_plugin_common::{AlignedBytes, Calls, released, text_of};

use crate::api::*;
use crate::container::Variant;
use crate::session::Session;

/// Without the first the host finds no variable, and without the second the compiler takes every
/// offset into an array for one of 32 bits.
const BUILD_OPTIONS: &str = "-ze-take-global-address -ze-opt-greater-than-4GB-buffer-required";

pub struct Built {
    pub session: Arc<Session>,
    pub handle: ze_module_handle_t,
}

impl Built {
    pub fn new(session: &Arc<Session>, variant: &Variant<'_>) -> Result<Self> {
        let extra = ferry_settings::read_text("LIBOMPTARGET_LEVEL_ZERO_COMPILATION_OPTIONS");
        let options = [BUILD_OPTIONS, &variant.options, &extra.unwrap_or_default()].join(" ");
        // Neither a variable nor a field of the wrapper can hold a NUL.
        let options = CString::new(options).unwrap_or_default();
        // SPIR-V is read in words, and an image may lie anywhere.
        let code = AlignedBytes::new(variant.code);
        let format =
            if variant.is_native { ZE_MODULE_FORMAT_NATIVE } else { ZE_MODULE_FORMAT_IL_SPIRV };
        let description = tagged!(
            ze_module_desc_t,
            ZE_STRUCTURE_TYPE_MODULE_DESC,
            format: format,
            inputSize: code.len(),
            pInputModule: code.as_ptr(),
            pBuildFlags: options.as_ptr(),
        );
        let (context, device) = (session.context(), session.card.handle);
        let mut log = BuildLog { session, handle: 0 };
        // SAFETY: the description has its tag, what it names is live, and both results are writable.
        let built = session.get(|ze, out| unsafe {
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
