//! Page-locking of the program's own memory, which the driver does for all devices at once.

use ferry_plugin::{DeviceAddr, Error, HostAddr, Result};
use ferry_plugin_common::{Calls, partly_pinned, released};

use crate::api::*;
use crate::context::Context;
use crate::driver::RegisteredBy;

impl Context {
    /// A range that the program has itself pinned through CUDA is used as it is, and left so.
    ///
    /// # Safety
    /// The range stays mapped until [`Context::unpin`].
    pub unsafe fn pin(&self, host: HostAddr, bytes: usize) -> Result<DeviceAddr> {
        // SAFETY: the same contract.
        self.driver.page_locks.share(
            host,
            bytes,
            |_| true,
            || unsafe { self.register(host, bytes) },
        )
    }

    /// # Safety
    /// `host` starts a pinned range that no unfinished work of this device uses.
    pub unsafe fn unpin(&self, host: HostAddr) -> Result<()> {
        self.driver.page_locks.release(host, |start, owner| match owner {
            // SAFETY: we registered the range, and its last user has done with it.
            RegisteredBy::Ferry => unsafe { self.unregister(start) },
            RegisteredBy::Program => Ok(()),
        })
    }

    /// # Safety
    /// The range stays mapped while it is registered.
    unsafe fn register(&self, host: HostAddr, bytes: usize) -> Result<(DeviceAddr, RegisteredBy)> {
        const EVERY_DEVICE: u32 = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
        let refusals = [CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, CUDA_ERROR_INVALID_VALUE];
        let mut status = CUDA_SUCCESS;
        let is_new = self.attempt(&refusals, |cuda| {
            // SAFETY: the caller vouches for the range.
            let returned = unsafe { cuda.cuMemHostRegister_v2(host.as_ptr(), bytes, EVERY_DEVICE) };
            status = returned.value;
            returned
        })?;
        if is_new {
            // SAFETY: `out` is writable, and the flags must be zero.
            let address = self.get(|cuda, out| unsafe {
                cuda.cuMemHostGetDevicePointer_v2(out, host.as_ptr(), 0)
            });
            // SAFETY: no work can know of the range yet.
            let address = address.inspect_err(|_| released(unsafe { self.unregister(host) }))?;
            return Ok((DeviceAddr(address), RegisteredBy::Ferry));
        }
        match [self.seen_at(host)?, self.seen_at(host + (bytes - 1))?] {
            [Some(first), Some(last)] if last - first == bytes - 1 => {
                Ok((first, RegisteredBy::Program))
            }
            [None, None] if status == CUDA_ERROR_INVALID_VALUE => Err(Error::Driver(format!(
                "cannot pin the {bytes} bytes at {host}: the driver refuses them\n\
                 help: pin only writable memory that CUDA has not allocated"
            ))),
            _ => Err(partly_pinned(host)),
        }
    }

    /// # Safety
    /// We registered the range at `start`, and no unfinished work uses it.
    unsafe fn unregister(&self, start: HostAddr) -> Result<()> {
        // SAFETY: the same contract.
        self.call(|cuda| unsafe { cuda.cuMemHostUnregister(start.as_ptr()) })
    }

    /// Where devices reach `host`, if it is pinned.
    fn seen_at(&self, host: HostAddr) -> Result<Option<DeviceAddr>> {
        // SAFETY: `out` is writable, and the flags must be zero.
        let address = self.find(&[CUDA_ERROR_INVALID_VALUE], |cuda, out| unsafe {
            cuda.cuMemHostGetDevicePointer_v2(out, host.as_ptr(), 0)
        })?;
        Ok(address.map(DeviceAddr))
    }
}
