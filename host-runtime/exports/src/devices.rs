//! Device numbers and names.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;
use std::sync::Mutex;

use ferry_core::{Lease, PluginKind, load_kernel};
use ferry_os::lock;
use ferry_runtime::{Device, Error, Result, Runtime};

use crate::libomp::{self, Policy};
use crate::{fatal, gate, registrations};

/// In a directive, the default device. In an API routine, `omp_initial_device`.
const UNNUMBERED: i64 = -1;
const INVALID_DEVICE: c_int = -2;
const HOST_UID: &CStr = c"HOST";

/// The device with this number, which is not the host.
#[inline]
pub fn numbered(number: i64) -> Result<&'static Device> {
    let device = usize::try_from(number).ok().and_then(|number| Runtime::get().device(number));
    device.ok_or_else(|| no_such_device(number))
}

#[cold]
fn no_such_device(number: i64) -> Error {
    let help = match Runtime::get().device_count() {
        0 => "there are no devices, and the host is 0; `ferry devices` says why".to_owned(),
        count => format!("use a device from 0 to {}, or {count} for the host", count - 1),
    };
    Error::Request(format!("there is no device {number}\nhelp: {help}"))
}

/// The device that an API routine names; `None` for the host.
#[inline]
pub fn for_routine(number: c_int) -> Result<Option<&'static Device>> {
    let number = i64::from(number);
    if number == UNNUMBERED || number == Runtime::get().device_count() as i64 {
        return Ok(None);
    }
    numbered(number).map(Some)
}

/// The device that a directive names; `None` if it runs on the host.
#[inline]
pub fn for_directive(number: i64) -> Result<Option<&'static Device>> {
    if Runtime::get().device_count() == 0 {
        return without_devices();
    }
    if number == UNNUMBERED {
        return for_routine(libomp::default_device());
    }
    c_int::try_from(number).map_or_else(|_| Err(no_such_device(number)), for_routine)
}

/// The default device, or the first if that is the host, where such a kernel has no code to run.
pub fn for_kernel_language() -> Result<Option<&'static Device>> {
    Ok(for_directive(UNNUMBERED)?.or(Runtime::get().device(0)))
}

#[cold]
fn without_devices() -> Result<Option<&'static Device>> {
    if libomp::policy() != Policy::Mandatory {
        return Ok(None);
    }
    Err(Error::Request(
        "OMP_TARGET_OFFLOAD is mandatory, but no device can run this program\n\
         help: build it with `ferry cc`, and see `ferry devices`"
            .to_owned(),
    ))
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_num_devices() -> c_int {
    Runtime::get().device_count() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_initial_device() -> c_int {
    Runtime::get().device_count() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_device_num() -> c_int {
    Runtime::get().device_count() as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_get_device_from_uid(uid: *const c_char) -> c_int {
    gate::enter(|| {
        if uid.is_null() {
            return INVALID_DEVICE;
        }
        // SAFETY: the caller passes a C string.
        let (uid, runtime) = (unsafe { CStr::from_ptr(uid) }, Runtime::get());
        let found = runtime.devices().position(|it| it.info().uid.as_bytes() == uid.to_bytes());
        let found = found.or((uid == HOST_UID).then(|| runtime.device_count()));
        found.map_or(INVALID_DEVICE, |number| number as c_int)
    })
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_uid_from_device(number: c_int) -> *const c_char {
    static UIDS: Mutex<Vec<CString>> = Mutex::new(Vec::new());
    gate::enter(|| {
        if number == INVALID_DEVICE {
            return ptr::null();
        }
        let device = match fatal::report("omp_get_uid_from_device", for_routine(number)) {
            Some(Some(device)) => device,
            Some(None) => return HOST_UID.as_ptr(),
            None => return ptr::null(),
        };
        let mut uids = lock(&UIDS);
        let unnamed = Runtime::get().devices().skip(uids.len());
        uids.extend(unnamed.map(|it| CString::new(it.info().uid.as_str()).unwrap_or_default()));
        uids[device.number()].as_ptr()
    })
}

/// The virtual GPU has the limits of the card that an image was built for, so this asks the kernels.
#[unsafe(no_mangle)]
extern "C" fn omp_get_gprivate_limit(number: c_int, _access: c_int) -> usize {
    let limit = || -> Result<u32> {
        let device = for_routine(number)?.filter(|it| it.kind() != PluginKind::Host);
        let Some(device) = device else { return Ok(0) };
        let mut stream = Lease::take(device)?;
        let kernels =
            registrations::kernels().into_iter().flat_map(|it| load_kernel(it, &mut stream));
        Ok(kernels.map(|it| it.limits().max_dynamic_shared_bytes).max().unwrap_or(0))
    };
    gate::enter(|| fatal::report("omp_get_gprivate_limit", limit()).unwrap_or(0) as usize)
}
