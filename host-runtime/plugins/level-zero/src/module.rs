//! An image on one GPU.

use std::ffi::CStr;
use std::sync::Arc;

use ferry_plugin::{Error, Global, Image, Kernel, Module, Result};
use ferry_plugin_common::{Calls, KernelTable, address};

use crate::api::*;
use crate::built::Built;
use crate::container;
use crate::function::Function;
use crate::session::Session;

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
}

impl Module for ZeModule {
    fn kernel(&self, name: &CStr) -> Result<Option<Kernel>> {
        self.kernels.get(name, || Function::find(&self.built, name))
    }

    fn global(&self, name: &CStr) -> Result<Option<Global>> {
        // The specification has the first, and Intel's driver gives the second.
        let absent = [ZE_RESULT_ERROR_INVALID_GLOBAL_NAME, ZE_RESULT_ERROR_INVALID_ARGUMENT];
        let mut bytes = 0;
        // SAFETY: both results are writable, and we own the module.
        let start = self.built.session.find(&absent, |ze, out| unsafe {
            ze.zeModuleGetGlobalPointer(self.built.handle, name.as_ptr(), &raw mut bytes, out)
        })?;
        Ok(start.map(|start| Global { address: address(start), bytes }))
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
