//! The driver library, and what its statuses mean.

use std::ffi::{CStr, c_char, c_int};
use std::path::Path;
use std::ptr;

use ferry_jit::gpu::CudaVersion;
use ferry_plugin::{Error, Result};
use ferry_plugin_common::faults::{self, CHECK_THE_MAPS, FIND_THE_LINE};
use ferry_plugin_common::interface::{Library, Returned};
use ferry_plugin_common::{Calls, PageLocks, Process};

use crate::api::*;

const OLDEST_VERSION: CudaVersion = CudaVersion { major: 11, minor: 4 };

const UPDATE: &str = "help: install NVIDIA's driver 470 or newer";

pub struct Driver {
    pub api: Api,
    pub version: CudaVersion,
    pub process: Process,
    pub page_locks: PageLocks<RegisteredBy>,
}

/// Who has told the driver of a range of host memory, and so must take it back.
#[derive(PartialEq, Eq)]
pub enum RegisteredBy {
    Ferry,
    Program,
}

impl Calls for Driver {
    type Api = Api;

    #[inline]
    fn attempt(
        &self,
        expected: &[CUresult],
        call: impl FnOnce(&Api) -> Returned<CUresult>,
    ) -> Result<bool> {
        let returned = call(&self.api);
        returned.succeeded(expected).ok_or_else(|| self.error(returned))
    }
}

impl Driver {
    /// Loads and starts the driver.
    ///
    /// # Safety
    /// `path` implements the CUDA driver API.
    pub unsafe fn open(path: &Path) -> Result<Self> {
        // SAFETY: the caller vouches for the library.
        let library = unsafe { Library::open(&[path]) }.map_err(|cause| {
            Error::Unavailable(format!(
                "there is no NVIDIA driver: {cause}\n\
                 help: install one; a container must also be given it (`docker run --gpus all`)"
            ))
        })?;
        let version = version(&library);
        if let Some(version) = version.filter(|version| *version < OLDEST_VERSION) {
            return Err(Error::Unavailable(format!(
                "the NVIDIA driver is too old: it has CUDA {version}, and Ferry needs \
                 {OLDEST_VERSION}\n{UPDATE}"
            )));
        }
        let api = Api::load(&library).map_err(|function| {
            Error::Unavailable(format!(
                "the NVIDIA driver is too old: it lacks {function}\n{UPDATE}"
            ))
        })?;
        // SAFETY: the flags must be zero.
        let init = unsafe { api.cuInit(0) };
        let (process, page_locks) = (Process::current(), PageLocks::default());
        let mut driver = Self { api, version: OLDEST_VERSION, process, page_locks };
        driver.start(init)?;
        // SAFETY: `out` is writable.
        driver.version = decode(driver.get(|cuda, out| unsafe { cuda.cuDriverGetVersion(out) })?);
        Ok(driver)
    }

    fn start(&self, init: Returned<CUresult>) -> Result<()> {
        let problem = match init.value {
            CUDA_SUCCESS => return Ok(()),
            CUDA_ERROR_NO_DEVICE => return Err(no_device()),
            CUDA_ERROR_STUB_LIBRARY => {
                "libcuda.so.1 is the CUDA toolkit's link stub, and no driver\n\
                 help: take the toolkit's `stubs` folder out of LD_LIBRARY_PATH"
            }
            CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => {
                "the NVIDIA driver's library and kernel module differ in version\n\
                 help: restart the machine if the driver has just been updated"
            }
            CUDA_ERROR_SYSTEM_NOT_READY => {
                "the NVIDIA driver is not ready\nhelp: start the nvidia-fabricmanager service"
            }
            _ => &format!(
                "the NVIDIA driver does not start: {}\nhelp: see whether `nvidia-smi` works",
                self.describe(init)
            ),
        };
        Err(Error::Unavailable(problem.to_owned()))
    }

    #[cold]
    fn error(&self, returned: Returned<CUresult>) -> Error {
        if let Some((what, help)) = fault(returned.value) {
            return faults::fault(&format!("{what} ({})", self.name(returned.value)), help);
        }
        let failure = self.describe(returned);
        let with_help = |help| Error::Driver(format!("{failure}\nhelp: {help}"));
        match returned.value {
            CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory,
            CUDA_ERROR_DEINITIALIZED => Error::Unavailable(format!(
                "{failure}\nhelp: the driver shuts down before functions with the `destructor` \
                 attribute run; offload from `atexit` or a C++ destructor instead"
            )),
            CUDA_ERROR_NOT_SUPPORTED => Error::Unsupported(failure),
            CUDA_ERROR_NOT_INITIALIZED => Error::Unavailable(format!(
                "{failure}\nhelp: the driver does not work in a forked child; call exec in the child"
            )),
            CUDA_ERROR_DEVICE_UNAVAILABLE => {
                with_help("the GPU may be kept for another process; see `nvidia-smi -q -d COMPUTE`")
            }
            CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => {
                with_help("use fewer threads in each team, with a `thread_limit` clause")
            }
            CUDA_ERROR_JIT_COMPILER_NOT_FOUND => with_help(
                "install the driver's libnvidia-ptxjitcompiler, or build with `ferry cc --aot`",
            ),
            CUDA_ERROR_ECC_UNCORRECTABLE => {
                with_help("the GPU's memory is failing; see `nvidia-smi -q -d ECC`")
            }
            _ => Error::Driver(failure),
        }
    }

    fn describe(&self, Returned { function, value }: Returned<CUresult>) -> String {
        // SAFETY: `out` is writable.
        let text = static_text(|out| unsafe { self.api.cuGetErrorString(value, out) });
        let text = text.map(|text| format!(": {text}")).unwrap_or_default();
        format!("{function} failed with {}{text}", self.name(value))
    }

    fn name(&self, status: CUresult) -> String {
        // SAFETY: `out` is writable.
        static_text(|out| unsafe { self.api.cuGetErrorName(status, out) })
            .unwrap_or_else(|| format!("status {status}"))
    }
}

pub fn no_device() -> Error {
    Error::Unavailable(
        "the NVIDIA driver sees no GPU\nhelp: check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
            .to_owned(),
    )
}

/// What a kernel did to earn `status`, and what to do about it. Each of these ends the context.
fn fault(status: CUresult) -> Option<(&'static str, &'static str)> {
    Some(match status {
        CUDA_ERROR_ILLEGAL_ADDRESS => ("touched invalid memory", CHECK_THE_MAPS),
        CUDA_ERROR_MISALIGNED_ADDRESS => ("used a misaligned address", FIND_THE_LINE),
        CUDA_ERROR_INVALID_ADDRESS_SPACE => {
            ("used memory that an instruction cannot reach", FIND_THE_LINE)
        }
        CUDA_ERROR_ASSERT => ("failed an assertion", "its text is printed above"),
        CUDA_ERROR_HARDWARE_STACK_ERROR => ("overran its stack", "raise LIBOMPTARGET_STACK_SIZE"),
        CUDA_ERROR_INVALID_PC => ("jumped to an invalid address", FIND_THE_LINE),
        CUDA_ERROR_ILLEGAL_INSTRUCTION => ("trapped, or ran an illegal instruction", FIND_THE_LINE),
        CUDA_ERROR_LAUNCH_FAILED => ("trapped, or touched invalid shared memory", FIND_THE_LINE),
        CUDA_ERROR_LAUNCH_TIMEOUT => (
            "ran past the time limit of a GPU that drives a display",
            "split the kernel, or use a GPU with no display",
        ),
        _ => return None,
    })
}

/// Asked before anything else is bound, since an old driver lacks much of that.
fn version(library: &Library) -> Option<CudaVersion> {
    type GetVersion = unsafe extern "C" fn(*mut c_int) -> CUresult;
    // SAFETY: the type is that of `Api::cuDriverGetVersion`.
    let get_version = unsafe { library.function::<GetVersion>("cuDriverGetVersion") }?;
    let mut version = 0;
    // SAFETY: `version` is writable, and the header lets this call come before `cuInit`.
    let status = unsafe { get_version(&raw mut version) };
    (status == CUDA_SUCCESS).then(|| decode(version))
}

fn decode(version: c_int) -> CudaVersion {
    let version = version.unsigned_abs();
    CudaVersion { major: version / 1000, minor: version % 1000 / 10 }
}

fn static_text(get: impl FnOnce(*mut *const c_char) -> Returned<CUresult>) -> Option<String> {
    let mut text = ptr::null();
    let known = get(&raw mut text).value == CUDA_SUCCESS && !text.is_null();
    // SAFETY: the driver gives a C string that it never frees.
    known.then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}
