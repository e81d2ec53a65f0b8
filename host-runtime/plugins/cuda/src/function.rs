//! A kernel of a loaded image, and what the driver asks before it will launch that.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering};

use ferry_plugin::{Error, Grid, KernelLimits, Launch, Result};
use ferry_plugin_common::{Calls, arguments, clamp_defaults};

use crate::api::CUfunction_attribute::*;
use crate::api::*;
use crate::context::{Context, Handle};

/// [`KernelLimits`] hold for x. On every card, the other axes are shorter.
const MAX_TEAMS_Y_AND_Z: u32 = 65535;
const MAX_THREADS_Z: u32 = 64;

pub struct Function {
    handle: Handle<CUfunction>,
    parameter_bytes: Option<usize>,
    /// The driver gives a team more than 48 KiB of shared memory only when asked beforehand.
    granted_shared_bytes: AtomicU32,
    max_shared_bytes: u32,
}

impl Function {
    /// The kernel `raw`, and what it leaves of the limits of its `card`.
    ///
    /// # Safety
    /// `raw` is of `context`, and its module outlives the result.
    pub unsafe fn new(
        context: &Context,
        raw: CUfunction,
        card: KernelLimits,
    ) -> Result<(Self, KernelLimits)> {
        let attribute = |attribute| {
            // SAFETY: `out` is writable, and the caller vouches for the function.
            let value =
                context.get(|cuda, out| unsafe { cuda.cuFuncGetAttribute(out, attribute, raw) });
            value.map(c_int::unsigned_abs)
        };
        let static_shared_bytes = attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        let granted_shared_bytes = attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?;
        let max_shared_bytes = card.max_dynamic_shared_bytes.saturating_sub(static_shared_bytes);
        let limits = clamp_defaults(KernelLimits {
            max_threads: attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            max_dynamic_shared_bytes: max_shared_bytes,
            ..card
        });
        let function = Self {
            handle: Handle(raw),
            // SAFETY: the caller vouches for the function.
            parameter_bytes: unsafe { parameter_bytes(context, raw) }?,
            granted_shared_bytes: granted_shared_bytes.into(),
            max_shared_bytes,
        };
        Ok((function, limits))
    }

    pub fn raw(&self) -> CUfunction {
        self.handle.0
    }

    /// Gets ready for `launch`, and returns its arguments without any that the driver would refuse.
    pub fn prepare<'a>(&self, context: &Context, launch: &Launch<'a>) -> Result<&'a [u8]> {
        check_axes(launch.grid)?;
        if launch.dynamic_shared_bytes > self.granted_shared_bytes.load(Ordering::Acquire) {
            // Always the most, so that threads that race here cannot lower it for one another.
            let (attribute, bytes) =
                (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, self.max_shared_bytes);
            // SAFETY: the function is live.
            context.call(|cuda| unsafe {
                cuda.cuFuncSetAttribute(self.raw(), attribute, bytes as c_int)
            })?;
            self.granted_shared_bytes.store(bytes, Ordering::Release);
        }
        match self.parameter_bytes {
            Some(bytes) => arguments(launch, bytes),
            None => Ok(launch.arguments),
        }
    }
}

/// The driver would say only that a value is invalid.
fn check_axes(Grid { teams, threads }: Grid) -> Result<()> {
    if teams[1].max(teams[2]) <= MAX_TEAMS_Y_AND_Z && threads[2] <= MAX_THREADS_Z {
        return Ok(());
    }
    Err(Error::Unsupported(format!(
        "an NVIDIA GPU has no grid of {teams:?} teams of {threads:?} threads\n\
         help: ask for at most {MAX_TEAMS_Y_AND_Z} teams along y and z, and {MAX_THREADS_Z} \
         threads along z"
    )))
}

/// Where the last parameter ends, if the driver is new enough to tell.
///
/// # Safety
/// `function` is live, and of `context`.
unsafe fn parameter_bytes(context: &Context, function: CUfunction) -> Result<Option<usize>> {
    context.enter(|driver| {
        let mut end = 0;
        for index in 0.. {
            let (mut offset, mut bytes) = (0, 0);
            // SAFETY: both are writable, and the function is live.
            let returned = unsafe {
                driver.api.cuFuncGetParamInfo(function, index, &raw mut offset, &raw mut bytes)
            };
            let Some(returned) = returned else { return Ok(None) };
            if !driver.attempt(&[CUDA_ERROR_INVALID_VALUE], |_| returned)? {
                break;
            }
            end = offset + bytes;
        }
        Ok(Some(end))
    })
}
