//! The runtime library, and what its statuses mean.

use std::ffi::{CStr, c_void};
use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::ptr;
use std::sync::Mutex;

use ferry_plugin::{Error, Result};
use ferry_plugin_common::interface::{Library, Returned};
use ferry_plugin_common::{Calls, PageLocks, Process, lock, released};

use crate::api::*;
use crate::health;

/// Through this file the runtime reaches the kernel's driver.
const DRIVER_FILE: &str = "/dev/kfd";

/// One reference to the started runtime, which counts them.
pub struct Runtime {
    pub api: Api,
    pub page_locks: PageLocks<Lock>,
    pub process: Process,
    hears_of_faults: Mutex<bool>,
}

/// How a range of the program's memory is locked.
pub enum Lock {
    /// By others, as what `hipHostMalloc` returns is.
    Borrowed,
    ForAllGpus,
    For(hsa_agent_t),
}

impl Calls for Runtime {
    type Api = Api;

    #[inline]
    fn attempt(
        &self,
        expected: &[hsa_status_t],
        call: impl FnOnce(&Api) -> Returned<hsa_status_t>,
    ) -> Result<bool> {
        self.process.check()?;
        let returned = call(&self.api);
        returned.succeeded(expected).ok_or_else(|| self.error(returned))
    }
}

impl Runtime {
    /// Loads and starts the first of `candidates` that is there.
    ///
    /// # Safety
    /// Each implements HSA with AMD's extensions.
    pub unsafe fn open(candidates: &[PathBuf]) -> Result<Self> {
        // SAFETY: the caller vouches for the libraries.
        let library = unsafe { Library::open(candidates) }.map_err(|cause| {
            Error::Unavailable(format!(
                "there is no ROCm runtime: {cause}\n\
                 help: install ROCm, or set ROCM_PATH to its folder"
            ))
        })?;
        let api = Api::load(&library).map_err(|function| {
            Error::Unavailable(format!(
                "the ROCm runtime is too old: it lacks {function}\nhelp: install a newer ROCm"
            ))
        })?;
        // SAFETY: it may be called at any time.
        let init = unsafe { api.hsa_init() };
        if init.value != HSA_STATUS_SUCCESS {
            return Err(no_device(&format!("the ROCm runtime does not start ({})", status(init))));
        }
        Ok(Self {
            api,
            page_locks: PageLocks::default(),
            process: Process::current(),
            hears_of_faults: Mutex::new(false),
        })
    }

    /// Asks for news of memory faults, at which the runtime would otherwise end the process.
    pub fn listen_for_faults(&self) -> Result<()> {
        let mut listening = lock(&self.hears_of_faults);
        if !*listening {
            // SAFETY: the handler uses only statics, as it can never be taken back.
            self.call(|hsa| unsafe {
                hsa.hsa_amd_register_system_event_handler(health::on_system_event, ptr::null_mut())
            })?;
            *listening = true;
        }
        Ok(())
    }

    /// As [`Calls::get`], for an attribute that older runtimes do not know.
    pub fn get_if_known<T: Default>(
        &self,
        call: impl FnOnce(&Api, *mut T) -> Returned<hsa_status_t>,
    ) -> Result<Option<T>> {
        self.find(&[HSA_STATUS_ERROR_INVALID_ARGUMENT], call)
    }

    /// What `iterate` passes to the visitor that it is given, along with that visitor's data.
    pub fn list<T>(
        &self,
        iterate: impl FnOnce(&Api, Visitor<T>, *mut c_void) -> Returned<hsa_status_t>,
    ) -> Result<Vec<T>> {
        unsafe extern "C" fn push<T>(item: T, list: *mut c_void) -> hsa_status_t {
            // SAFETY: the data is the vector below, and visitors are called one at a time.
            unsafe { &mut *list.cast::<Vec<T>>() }.push(item);
            HSA_STATUS_SUCCESS
        }
        self.get(|hsa, list: *mut Vec<T>| iterate(hsa, push::<T>, list.cast()))
    }

    #[cold]
    fn error(&self, returned: Returned<hsa_status_t>) -> Error {
        let mut text = ptr::null();
        // SAFETY: `text` is writable.
        let named = unsafe { self.api.hsa_status_string(returned.value, &raw mut text) };
        let failure = if named.value == HSA_STATUS_SUCCESS && !text.is_null() {
            // SAFETY: the runtime gives a C string that it never frees.
            let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
            format!("{} failed with {text}", returned.function)
        } else {
            status(returned)
        };
        match returned.value {
            HSA_STATUS_ERROR_NOT_INITIALIZED => Error::Unavailable(failure),
            _ => Error::Driver(failure),
        }
    }
}

pub type Visitor<T> = unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t;

impl Drop for Runtime {
    fn drop(&mut self) {
        // SAFETY: this undoes our `hsa_init`, and all that was made since held on to us.
        released(self.call(|hsa| unsafe { hsa.hsa_shut_down() }));
    }
}

fn status(Returned { function, value }: Returned<hsa_status_t>) -> String {
    format!("{function} failed with status {value:#x}")
}

/// The runtime gives one status for every cause, so this looks for the usual ones.
pub fn no_device(symptom: &str) -> Error {
    let opened = File::options().read(true).write(true).open(DRIVER_FILE);
    Error::Unavailable(match opened.map_err(|error| error.kind()) {
        Err(ErrorKind::NotFound) => format!(
            "{symptom}: there is no {DRIVER_FILE}, so no AMD GPU has its driver\n\
             help: load the amdgpu module; a container needs `--device /dev/kfd --device /dev/dri`"
        ),
        Err(ErrorKind::PermissionDenied) => format!(
            "{symptom}: this user may not open {DRIVER_FILE}\n\
             help: join the `render` and `video` groups, then log in again"
        ),
        _ => format!("{symptom}\nhelp: check `rocminfo` and ROCR_VISIBLE_DEVICES"),
    })
}
