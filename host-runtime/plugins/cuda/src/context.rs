//! A device's primary context, through which every call goes.

use std::sync::Arc;

use ferry_plugin::{Error, Result};
use ferry_plugin_common::interface::Returned;
use ferry_plugin_common::{Calls, released};

use crate::api::{Api, CUcontext, CUdevice, CUresult};
use crate::driver::Driver;

/// A handle of the driver's.
#[derive(Clone, Copy)]
pub struct Handle<T>(pub T);

// SAFETY: the driver API is thread-safe, and we never look behind its handles.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: likewise.
unsafe impl<T> Sync for Handle<*mut T> {}

pub struct Context {
    pub driver: Arc<Driver>,
    pub device: CUdevice,
    handle: Handle<CUcontext>,
}

impl Context {
    pub fn retain(driver: &Arc<Driver>, device: CUdevice) -> Result<Self> {
        // SAFETY: `out` is writable.
        let raw = driver.get(|cuda, out| unsafe { cuda.cuDevicePrimaryCtxRetain(out, device) });
        let raw = raw.map_err(|error| match error {
            Error::OutOfMemory => Error::Driver(
                "the GPU has too little free memory to start\n\
                 help: `nvidia-smi` lists the processes that hold it"
                    .to_owned(),
            ),
            other => other,
        })?;
        Ok(Self { driver: Arc::clone(driver), device, handle: Handle(raw) })
    }

    pub fn raw(&self) -> CUcontext {
        self.handle.0
    }

    /// Runs `work` with this context current.
    ///
    /// Another context is put back afterwards, since the CUDA runtime takes the current one for the
    /// program's choice of device. With none, ours stays, which saves two calls the next time.
    #[inline]
    pub fn enter<T>(&self, work: impl FnOnce(&Driver) -> Result<T>) -> Result<T> {
        let driver = &*self.driver;
        // SAFETY: `out` is writable.
        let previous = driver.get(|cuda, out| unsafe { cuda.cuCtxGetCurrent(out) })?;
        if previous == self.raw() {
            return work(driver);
        }
        // SAFETY: we hold the context.
        driver.call(|cuda| unsafe { cuda.cuCtxSetCurrent(self.raw()) })?;
        let result = work(driver);
        if !previous.is_null() {
            // SAFETY: it was current a moment ago.
            released(driver.call(|cuda| unsafe { cuda.cuCtxSetCurrent(previous) }));
        }
        result
    }
}

impl Calls for Context {
    type Api = Api;

    #[inline]
    fn attempt(
        &self,
        expected: &[CUresult],
        call: impl FnOnce(&Api) -> Returned<CUresult>,
    ) -> Result<bool> {
        self.enter(|driver| driver.attempt(expected, call))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let driver = &self.driver;
        // SAFETY: this undoes `retain`, and all that was made in the context held on to it.
        released(driver.call(|cuda| unsafe { cuda.cuDevicePrimaryCtxRelease_v2(self.device) }));
    }
}
