//! A device's primary context, through which every call goes.

use std::sync::Arc;

use ferry_plugin::Result;
use ferry_plugin_common::interface::Returned;
use ferry_plugin_common::released;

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
        let raw = driver.get(|cuda, out| unsafe { cuda.cuDevicePrimaryCtxRetain(out, device) })?;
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
        driver.check(unsafe { driver.api.cuCtxSetCurrent(self.raw()) })?;
        let result = work(driver);
        if !previous.is_null() {
            // SAFETY: it was current a moment ago.
            released(driver.check(unsafe { driver.api.cuCtxSetCurrent(previous) }));
        }
        result
    }

    #[inline]
    pub fn call(&self, call: impl FnOnce(&Api) -> Returned<CUresult>) -> Result<()> {
        self.enter(|driver| driver.check(call(&driver.api)))
    }

    /// As [`Driver::get`].
    pub fn get<T: Default>(
        &self,
        call: impl FnOnce(&Api, *mut T) -> Returned<CUresult>,
    ) -> Result<T> {
        self.enter(|driver| driver.get(call))
    }

    /// As [`Driver::succeeded`].
    pub fn attempt(
        &self,
        expected: &[CUresult],
        call: impl FnOnce(&Api) -> Returned<CUresult>,
    ) -> Result<bool> {
        self.enter(|driver| driver.succeeded(call(&driver.api), expected))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let driver = &self.driver;
        // SAFETY: this undoes `retain`, and all that was made in the context held on to it.
        released(driver.check(unsafe { driver.api.cuDevicePrimaryCtxRelease_v2(self.device) }));
    }
}
