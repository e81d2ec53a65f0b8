//! A kernel of a built module.

use std::ffi::CStr;
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard};

use ferry_plugin::{KernelLimits, Launch, Result};
use ferry_plugin_common::{Calls, arguments, clamp_defaults, lock, released};

use crate::api::*;
use crate::built::Built;

/// Every parameter of an OpenMP kernel has this size.
const PARAMETER_BYTES: usize = 8;

pub struct OwnedKernel {
    module: Arc<Built>,
    pub handle: ze_kernel_handle_t,
}

impl Drop for OwnedKernel {
    fn drop(&mut self) {
        // SAFETY: we own the kernel, and a module outlives all work that uses it.
        released(self.module.session.call(|ze| unsafe { ze.zeKernelDestroy(self.handle) }));
    }
}

pub struct Function {
    /// It holds the arguments and team size of its next launch, so one thread at a time has it.
    kernel: Mutex<OwnedKernel>,
    parameters: usize,
}

impl Function {
    /// The kernel of `module` that is called `name`, if there is one.
    pub fn find(module: &Arc<Built>, name: &CStr) -> Result<Option<(Self, KernelLimits)>> {
        let session = &module.session;
        let named =
            tagged!(ze_kernel_desc_t, ZE_STRUCTURE_TYPE_KERNEL_DESC, pKernelName: name.as_ptr());
        // SAFETY: the description has its tag, and `out` is writable.
        let created = session.find(&[ZE_RESULT_ERROR_INVALID_KERNEL_NAME], |ze, out| unsafe {
            ze.zeKernelCreate(module.handle, &named, out)
        })?;
        let Some(handle) = created else { return Ok(None) };
        let kernel = OwnedKernel { module: Arc::clone(module), handle };
        // The driver makes resident only what the arguments point at, unless it is told that
        // mapped data may hold pointers too.
        let anything = ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
            | ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED;
        // SAFETY: the kernel is live.
        session.call(|ze| unsafe { ze.zeKernelSetIndirectAccess(handle, anything) })?;
        let blank = tagged!(ze_kernel_properties_t, ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES);
        // SAFETY: the structure has its tag.
        let properties =
            session.complete(blank, |ze, out| unsafe { ze.zeKernelGetProperties(handle, out) })?;
        let (card, warp_size) = (session.card.limits, properties.maxSubgroupSize.max(1));
        let max_threads = match warp_size.saturating_mul(properties.maxNumSubgroups) {
            0 => card.max_threads,
            most => most.min(card.max_threads),
        };
        let limits =
            KernelLimits { warp_size, min_default_threads: warp_size, max_threads, ..card };
        let parameters = properties.numKernelArgs as usize;
        Ok(Some((Self { kernel: Mutex::new(kernel), parameters }, clamp_defaults(limits))))
    }

    /// The kernel, set up for `launch`.
    pub fn prepare(&self, launch: &Launch<'_>) -> Result<MutexGuard<'_, OwnedKernel>> {
        let values = arguments(launch, self.parameters * PARAMETER_BYTES)?;
        let kernel = lock(&self.kernel);
        let (session, handle, [x, y, z]) =
            (&kernel.module.session, kernel.handle, launch.grid.threads);
        // SAFETY: the kernel is live.
        session.call(|ze| unsafe { ze.zeKernelSetGroupSize(handle, x, y, z) })?;
        for (index, value) in (0..).zip(values.as_chunks::<PARAMETER_BYTES>().0) {
            let value = u64::from_ne_bytes(*value);
            // SAFETY: the value is as large as we say, and is copied.
            session.call(|ze| unsafe {
                ze.zeKernelSetArgumentValue(
                    handle,
                    index,
                    PARAMETER_BYTES,
                    ptr::from_ref(&value).cast(),
                )
            })?;
        }
        Ok(kernel)
    }
}
