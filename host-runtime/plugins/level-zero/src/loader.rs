//! The loader library, and what its results mean.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::ptr;

use ferry_plugin::{Error, Result};
use ferry_plugin_common::faults::fault;
use ferry_plugin_common::interface::{Library, Returned};
use ferry_plugin_common::{Calls, Process};

use crate::api::*;

pub struct Loader {
    api: Api,
    pub process: Process,
}

impl Loader {
    /// Loads it, and has it start its GPU drivers.
    ///
    /// # Safety
    /// `path` implements Level Zero.
    pub unsafe fn open(path: &Path) -> Result<Self> {
        // SAFETY: the caller vouches for the library.
        let library = unsafe { Library::open(&[path]) }.map_err(|cause| {
            Error::Unavailable(format!(
                "there is no Level Zero loader: {cause}\n\
                 help: install it (libze1) and Intel's GPU driver (libze-intel-gpu1)"
            ))
        })?;
        let api = Api::load(&library).map_err(|function| {
            Error::Unavailable(format!(
                "the Level Zero loader is too old: it lacks {function}\nhelp: install a newer one"
            ))
        })?;
        // SAFETY: it may be called at any time.
        let init = unsafe { api.zeInit(ZE_INIT_FLAG_GPU_ONLY) };
        match init.value {
            ZE_RESULT_SUCCESS => Ok(Self { api, process: Process::current() }),
            ZE_RESULT_ERROR_UNINITIALIZED => Err(no_device("Level Zero finds no GPU driver")),
            _ => Err(no_device(&format!("Level Zero does not start ({})", describe(init)))),
        }
    }

    /// Runs a function twice: for the length of a list, then to fill in that many `blank` items.
    pub fn list<N: Count, T: Clone>(
        &self,
        blank: T,
        call: impl Fn(&Api, *mut N, *mut T) -> Returned<ze_result_t>,
    ) -> Result<Vec<T>> {
        let mut count: N = self.get(|ze, count| call(ze, count, ptr::null_mut()))?;
        let mut items = vec![blank; count.get()];
        if !items.is_empty() {
            self.call(|ze| call(ze, &raw mut count, items.as_mut_ptr()))?;
        }
        items.truncate(count.get());
        Ok(items)
    }
}

impl Calls for Loader {
    type Api = Api;

    #[inline]
    fn attempt(
        &self,
        expected: &[ze_result_t],
        call: impl FnOnce(&Api) -> Returned<ze_result_t>,
    ) -> Result<bool> {
        self.process.check()?;
        let returned = call(&self.api);
        returned.succeeded(expected).ok_or_else(|| error(returned))
    }
}

/// The length of a list, as the API gives it.
pub trait Count: Copy + Default {
    fn get(self) -> usize;
}

impl Count for u32 {
    fn get(self) -> usize {
        self as usize
    }
}

impl Count for usize {
    fn get(self) -> usize {
        self
    }
}

#[cold]
fn error(returned: Returned<ze_result_t>) -> Error {
    match returned.value {
        ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY | ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY => {
            Error::OutOfMemory
        }
        ZE_RESULT_ERROR_DEVICE_LOST => fault(
            "faulted or ran too long, and the GPU was reset",
            "`dmesg` has the driver's reason; to find a bad access, build for sm_90 too and run it \
             under `ferry check`",
        ),
        // The loader has been unloaded, as the process is ending.
        ZE_RESULT_ERROR_UNINITIALIZED => Error::Unavailable(describe(returned)),
        ZE_RESULT_ERROR_UNSUPPORTED_FEATURE => Error::Unsupported(describe(returned)),
        _ => Error::Driver(describe(returned)),
    }
}

/// Level Zero has no function that names a result.
fn describe(Returned { function, value }: Returned<ze_result_t>) -> String {
    macro_rules! named {
        ($($result:ident),*) => { [$(($result, stringify!($result))),*] };
    }
    let names = named![
        ZE_RESULT_ERROR_MODULE_BUILD_FAILURE,
        ZE_RESULT_ERROR_MODULE_LINK_FAILURE,
        ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS,
        ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE,
        ZE_RESULT_ERROR_UNINITIALIZED,
        ZE_RESULT_ERROR_UNSUPPORTED_FEATURE,
        ZE_RESULT_ERROR_INVALID_ARGUMENT,
        ZE_RESULT_ERROR_UNSUPPORTED_SIZE,
        ZE_RESULT_ERROR_INVALID_NATIVE_BINARY,
        ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION,
        ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
        ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED,
        ZE_RESULT_ERROR_UNKNOWN
    ];
    match names.into_iter().find(|(result, _)| *result == value) {
        Some((_, name)) => format!("{function} failed with {name}"),
        None => format!("{function} failed with result {value:#x}"),
    }
}

/// The loader gives one result for every cause, so this looks for the usual ones.
pub fn no_device(symptom: &str) -> Error {
    let nodes = fs::read_dir("/dev/dri").into_iter().flatten().flatten();
    let nodes = nodes.filter(|node| node.file_name().as_encoded_bytes().starts_with(b"renderD"));
    let is_denied = |node: fs::DirEntry| {
        let opened = File::options().read(true).write(true).open(node.path());
        opened.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    };
    let denied = Vec::from_iter(nodes.map(is_denied));
    Error::Unavailable(if denied.is_empty() {
        format!(
            "{symptom}: there is no /dev/dri/renderD*, so no Intel GPU has its driver\n\
             help: load the i915 or xe module; a container needs `--device /dev/dri`"
        )
    } else if denied.contains(&true) {
        format!(
            "{symptom}: this user may not open /dev/dri/renderD*\n\
             help: join the `render` group, then log in again"
        )
    } else {
        format!("{symptom}\nhelp: install Intel's libze-intel-gpu1, and check ZE_AFFINITY_MASK")
    })
}
