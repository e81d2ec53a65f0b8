//! A code object in the runtime's hands, and its symbols.

use std::ffi::CStr;
use std::ptr;
use std::sync::Arc;

use ferry_plugin::{DeviceAddr, Error, Global, Result};
use ferry_plugin_common::{Calls, released};

use crate::agent::Agent;
use crate::api::*;

/// The runtime comes back to the reader and its bytes for as long as the executable lives.
pub struct Executable {
    agent: Arc<Agent>,
    pub code: Vec<u8>,
    reader: Option<hsa_code_object_reader_t>,
    handle: Option<hsa_executable_t>,
}

impl Executable {
    pub fn load(agent: &Arc<Agent>, code: Vec<u8>) -> Result<Self> {
        let mut loaded = Self { agent: Arc::clone(agent), code, reader: None, handle: None };
        let (start, bytes) = (loaded.code.as_ptr().cast(), loaded.code.len());
        // SAFETY: the bytes outlive the reader, and `out` is writable.
        let reader = *loaded.reader.insert(agent.get(|hsa, out| unsafe {
            hsa.hsa_code_object_reader_create_from_memory(start, bytes, out)
        })?);
        let (rounding, options) = (HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, ptr::null());
        // SAFETY: the options may be null, and `out` is writable.
        let handle = *loaded.handle.insert(agent.get(|hsa, out| unsafe {
            hsa.hsa_executable_create_alt(HSA_PROFILE_FULL, rounding, options, out)
        })?);
        let gpu = agent.card().agent;
        // SAFETY: the handles are live, the code object has been checked, and `out` is writable.
        let added = agent.get(|hsa, out| unsafe {
            hsa.hsa_executable_load_agent_code_object(handle, gpu, reader, options, out)
        });
        // SAFETY: the executable is live.
        let frozen = added
            .and_then(|_| agent.call(|hsa| unsafe { hsa.hsa_executable_freeze(handle, options) }));
        frozen.map(|()| loaded).map_err(|error| match error {
            Error::Driver(cause) => Error::Image(format!(
                "the ROCm runtime rejects the image: {cause}\n\
                 help: update ROCm, if it is much older than the compiler"
            )),
            other => other,
        })
    }

    /// The address of the kernel descriptor called `name`.
    pub fn descriptor(&self, name: &CStr) -> Result<Option<DeviceAddr>> {
        let Some(symbol) = self.symbol(name)? else { return Ok(None) };
        // SAFETY: the attribute is a `uint64_t`.
        let address = unsafe { self.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT) }?;
        Ok(Some(DeviceAddr(address)))
    }

    pub fn variable(&self, name: &CStr) -> Result<Option<Global>> {
        let Some(symbol) = self.symbol(name)? else { return Ok(None) };
        // SAFETY: the attribute is an `hsa_symbol_kind_t`.
        let kind: hsa_symbol_kind_t =
            unsafe { self.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE) }?;
        if kind != HSA_SYMBOL_KIND_VARIABLE {
            return Ok(None);
        }
        // SAFETY: the attribute is a `uint64_t`.
        let address =
            unsafe { self.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS) }?;
        // SAFETY: the attribute is a `uint32_t`.
        let bytes: u32 =
            unsafe { self.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE) }?;
        Ok(Some(Global { address: DeviceAddr(address), bytes: bytes as usize }))
    }

    fn symbol(&self, name: &CStr) -> Result<Option<hsa_executable_symbol_t>> {
        let (executable, gpu) = (self.handle.unwrap_or_default(), self.agent.card().agent);
        // SAFETY: the executable is live, and `out` is writable.
        self.agent.find(&[HSA_STATUS_ERROR_INVALID_SYMBOL_NAME], |hsa, out| unsafe {
            hsa.hsa_executable_get_symbol_by_name(executable, name.as_ptr(), &gpu, out)
        })
    }

    /// # Safety
    /// `symbol` is of this executable, and `T` is the attribute's type.
    unsafe fn attribute<T: Default>(
        &self,
        symbol: hsa_executable_symbol_t,
        attribute: hsa_executable_symbol_info_t,
    ) -> Result<T> {
        // SAFETY: the caller's promise.
        self.agent.get(|hsa, out: *mut T| unsafe {
            hsa.hsa_executable_symbol_get_info(symbol, attribute, out.cast())
        })
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: we own both, and a module outlives all work that uses it.
        let destroy = || unsafe {
            if let Some(handle) = self.handle {
                self.agent.call(|hsa| hsa.hsa_executable_destroy(handle))?;
            }
            let destroy_reader = |it| self.agent.call(|hsa| hsa.hsa_code_object_reader_destroy(it));
            self.reader.map_or(Ok(()), destroy_reader)
        };
        // What could not be destroyed still refers to the bytes.
        released(destroy().inspect_err(|_| _ = std::mem::take(&mut self.code).leak()));
    }
}
