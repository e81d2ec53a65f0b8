//! The properties of an interop object. Numbers are those of OpenMP's Additional Definitions.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use ferry_runtime::PluginKind;

use super::Interop;

const NO_VALUE: c_int = 1;
const EMPTY: c_int = -1;
const OUT_OF_RANGE: c_int = -2;
const IS_INTEGER: c_int = -3;
const IS_POINTER: c_int = -4;
const IS_STRING: c_int = -5;
pub const OTHER_ERROR: c_int = -6;

/// The runtime of the devices that run on the processor. To claim a vendor's would send programs
/// into that vendor's libraries, with handles that those do not know.
const FERRY_RUNTIME: (isize, &CStr) = (1000, c"ferry");

/// From property -1 down.
const NAMES: [&CStr; 9] = [
    c"fr_id",
    c"fr_name",
    c"vendor",
    c"vendor_name",
    c"device_num",
    c"platform",
    c"device",
    c"device_context",
    c"targetsync",
];

#[derive(Clone, Copy)]
enum Value {
    Integer(isize),
    String(&'static CStr),
    /// With its C type.
    Pointer(usize, &'static CStr),
}

/// How a plugin's driver appears to foreign code.
struct Foreign {
    runtime: (isize, &'static CStr),
    vendor: (isize, &'static CStr),
    /// Of the platform, device, context and queue.
    types: [&'static CStr; 4],
}

impl Foreign {
    fn of(kind: PluginKind) -> Self {
        let (runtime, vendor, types) = match kind {
            PluginKind::Cuda => {
                ((1, c"cuda"), (11, c"nvidia"), [c"void *", c"CUdevice", c"CUcontext", c"CUstream"])
            }
            PluginKind::Amdgpu => {
                ((7, c"hsa"), (1, c"amd"), [c"void *", c"hsa_agent_t", c"void *", c"void *"])
            }
            PluginKind::LevelZero => (
                (6, c"level_zero"),
                (8, c"intel"),
                [
                    c"ze_driver_handle_t",
                    c"ze_device_handle_t",
                    c"ze_context_handle_t",
                    c"ze_command_list_handle_t",
                ],
            ),
            _ => (FERRY_RUNTIME, (0, c"unknown"), [c"void *"; 4]),
        };
        Self { runtime, vendor, types }
    }
}

fn index_of(property: c_int) -> Option<usize> {
    usize::try_from(!property).ok().filter(|&index| index < NAMES.len())
}

fn value(interop: Option<&Interop>, property: c_int) -> Result<Value, c_int> {
    let (interop, index) = (interop.ok_or(EMPTY)?, index_of(property).ok_or(OUT_OF_RANGE)?);
    let Foreign { runtime, vendor, types } = Foreign::of(interop.device.kind());
    let handle =
        |which: usize, handle| (handle != 0).then_some(Value::Pointer(handle, types[which]));
    let values = [
        Some(Value::Integer(runtime.0)),
        Some(Value::String(runtime.1)),
        Some(Value::Integer(vendor.0)),
        Some(Value::String(vendor.1)),
        Some(Value::Integer(interop.device.number() as isize)),
        handle(0, interop.handles.platform),
        // CUDA's first device is 0.
        (runtime != FERRY_RUNTIME).then_some(Value::Pointer(interop.handles.device, types[1])),
        handle(2, interop.handles.context),
        interop.stream.as_ref().and_then(|&(_, it)| handle(3, it)),
    ];
    values[index].ok_or(NO_VALUE)
}

/// The property, if `as_type` accepts it; otherwise `None`, with the reason in `status`.
fn get<T>(
    interop: Option<&Interop>,
    property: c_int,
    status: Option<&mut c_int>,
    as_type: impl FnOnce(Value) -> Option<T>,
) -> Option<T> {
    let outcome = value(interop, property).and_then(|value| {
        as_type(value).ok_or(match value {
            Value::Integer(_) => IS_INTEGER,
            Value::String(_) => IS_STRING,
            Value::Pointer(..) => IS_POINTER,
        })
    });
    if let Some(status) = status {
        *status = outcome.as_ref().err().copied().unwrap_or(0);
    }
    outcome.ok()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_int(
    interop: Option<&Interop>,
    property: c_int,
    status: Option<&mut c_int>,
) -> isize {
    let integer = |value| if let Value::Integer(it) = value { Some(it) } else { None };
    get(interop, property, status, integer).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_ptr(
    interop: Option<&Interop>,
    property: c_int,
    status: Option<&mut c_int>,
) -> *mut c_void {
    let pointer = |value| if let Value::Pointer(it, _) = value { Some(it) } else { None };
    ptr::with_exposed_provenance_mut(get(interop, property, status, pointer).unwrap_or(0))
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_str(
    interop: Option<&Interop>,
    property: c_int,
    status: Option<&mut c_int>,
) -> *const c_char {
    let string = |value| if let Value::String(it) = value { Some(it) } else { None };
    get(interop, property, status, string).map_or(ptr::null(), CStr::as_ptr)
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_name(_interop: Option<&Interop>, property: c_int) -> *const c_char {
    index_of(property).map_or(ptr::null(), |index| NAMES[index].as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_type_desc(
    interop: Option<&Interop>,
    property: c_int,
) -> *const c_char {
    match value(interop, property) {
        Ok(Value::Integer(_)) => c"int".as_ptr(),
        Ok(Value::String(_)) => c"const char *".as_ptr(),
        Ok(Value::Pointer(_, name)) => name.as_ptr(),
        Err(_) => ptr::null(),
    }
}
