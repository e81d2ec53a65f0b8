//! Calls of a driver's functions, with their statuses turned into results.

use std::ffi::c_void;

use ferry_plugin::{DeviceAddr, Result};

use crate::interface::Returned;

/// A way to call a driver. It sees to whatever must come before each call, and words its failures.
pub trait Calls {
    /// The driver's functions.
    type Api;

    /// Whether the call succeeded; a status among `expected` is no error.
    fn attempt(
        &self,
        expected: &[u32],
        call: impl FnOnce(&Self::Api) -> Returned<u32>,
    ) -> Result<bool>;

    /// Makes a call that must succeed.
    #[inline]
    fn call(&self, call: impl FnOnce(&Self::Api) -> Returned<u32>) -> Result<()> {
        self.attempt(&[], call).map(drop)
    }

    /// Calls a function that writes its result through a pointer.
    #[inline]
    fn get<T: Default>(&self, call: impl FnOnce(&Self::Api, *mut T) -> Returned<u32>) -> Result<T> {
        self.complete(T::default(), call)
    }

    /// As [`Calls::get`], where a status among `expected` means that there is no result.
    fn find<T: Default>(
        &self,
        expected: &[u32],
        call: impl FnOnce(&Self::Api, *mut T) -> Returned<u32>,
    ) -> Result<Option<T>> {
        let mut value = T::default();
        Ok(self.attempt(expected, |api| call(api, &raw mut value))?.then_some(value))
    }

    /// Calls a function that fills in the rest of `value`.
    #[inline]
    fn complete<T>(
        &self,
        mut value: T,
        call: impl FnOnce(&Self::Api, *mut T) -> Returned<u32>,
    ) -> Result<T> {
        self.call(|api| call(api, &raw mut value))?;
        Ok(value)
    }
}

/// `address`, for a driver that takes device addresses as pointers.
#[inline]
pub fn pointer(address: DeviceAddr) -> *mut c_void {
    address.on_host().as_ptr()
}

/// The reverse of [`pointer()`].
#[inline]
pub fn address(pointer: *mut c_void) -> DeviceAddr {
    DeviceAddr(pointer.expose_provenance() as u64)
}
