//! Status codes, each thread's last error, and the failures that outlast a call.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;
use std::thread::{self, ThreadId};

use ferry_core::{Device, Error, Event, Misuse};
use ferry_os::lock;
use ferry_runtime::Runtime;
use ferry_runtime::mapping::SourceLocation;
use ferry_runtime::plugin;
use ferry_settings::stderr;

/// A `cudaError_t` or `hipError_t`. Both vendors use the same numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(u32);

pub type Outcome<T = ()> = Result<T, Status>;

macro_rules! statuses {
    ($($name:ident = $code:literal, $cuda:literal, $hip:literal, $text:literal;)*) => {
        impl Status {
            $(pub const $name: Self = Self($code);)*

            /// CUDA's name, HIP's name, and the meaning.
            fn texts(self) -> [&'static CStr; 3] {
                match self.0 {
                    $($code => [$cuda, $hip, $text],)*
                    _ => [c"unrecognized error code"; 3],
                }
            }
        }
    };
}

statuses! {
    SUCCESS = 0, c"cudaSuccess", c"hipSuccess", c"no error";
    INVALID_VALUE = 1, c"cudaErrorInvalidValue", c"hipErrorInvalidValue", c"invalid argument";
    OUT_OF_MEMORY = 2, c"cudaErrorMemoryAllocation", c"hipErrorOutOfMemory", c"out of memory";
    INVALID_CONFIGURATION = 9, c"cudaErrorInvalidConfiguration", c"hipErrorInvalidConfiguration", c"invalid configuration argument";
    INVALID_PITCH = 12, c"cudaErrorInvalidPitchValue", c"hipErrorInvalidPitchValue", c"invalid pitch argument";
    INVALID_SYMBOL = 13, c"cudaErrorInvalidSymbol", c"hipErrorInvalidSymbol", c"invalid device symbol";
    INVALID_DIRECTION = 21, c"cudaErrorInvalidMemcpyDirection", c"hipErrorInvalidMemcpyDirection", c"invalid copy direction for memcpy";
    MISSING_CONFIGURATION = 52, c"cudaErrorMissingConfiguration", c"hipErrorMissingConfiguration", c"__global__ function call is not configured";
    INVALID_FUNCTION = 98, c"cudaErrorInvalidDeviceFunction", c"hipErrorInvalidDeviceFunction", c"invalid device function";
    NO_DEVICE = 100, c"cudaErrorNoDevice", c"hipErrorNoDevice", c"no device is detected";
    INVALID_DEVICE = 101, c"cudaErrorInvalidDevice", c"hipErrorInvalidDevice", c"invalid device ordinal";
    INVALID_CONTEXT = 201, c"cudaErrorDeviceUninitialized", c"hipErrorInvalidContext", c"invalid device context";
    NO_IMAGE = 209, c"cudaErrorNoKernelImageForDevice", c"hipErrorNoBinaryForGpu", c"no kernel image is available for execution on the device";
    UNSUPPORTED_LIMIT = 215, c"cudaErrorUnsupportedLimit", c"hipErrorUnsupportedLimit", c"limit is not supported on this architecture";
    NO_PEER_ACCESS = 217, c"cudaErrorPeerAccessUnsupported", c"hipErrorPeerAccessUnsupported", c"peer access is not supported between these two devices";
    INVALID_HANDLE = 400, c"cudaErrorInvalidResourceHandle", c"hipErrorInvalidHandle", c"invalid resource handle";
    NOT_READY = 600, c"cudaErrorNotReady", c"hipErrorNotReady", c"device not ready";
    ILLEGAL_ADDRESS = 700, c"cudaErrorIllegalAddress", c"hipErrorIllegalAddress", c"an illegal memory access was encountered";
    OUT_OF_RESOURCES = 701, c"cudaErrorLaunchOutOfResources", c"hipErrorLaunchOutOfResources", c"too many resources requested for launch";
    PEER_ALREADY_ENABLED = 704, c"cudaErrorPeerAccessAlreadyEnabled", c"hipErrorPeerAccessAlreadyEnabled", c"peer access is already enabled";
    PEER_NOT_ENABLED = 705, c"cudaErrorPeerAccessNotEnabled", c"hipErrorPeerAccessNotEnabled", c"peer access has not been enabled";
    ASSERTION = 710, c"cudaErrorAssert", c"hipErrorAssert", c"device-side assert triggered";
    ALREADY_REGISTERED = 712, c"cudaErrorHostMemoryAlreadyRegistered", c"hipErrorHostMemoryAlreadyRegistered", c"part or all of the requested memory range is already mapped";
    NOT_REGISTERED = 713, c"cudaErrorHostMemoryNotRegistered", c"hipErrorHostMemoryNotRegistered", c"pointer does not correspond to a registered memory region";
    LAUNCH_FAILURE = 719, c"cudaErrorLaunchFailure", c"hipErrorLaunchFailure", c"unspecified launch failure";
    TOO_LARGE_TO_COOPERATE = 720, c"cudaErrorCooperativeLaunchTooLarge", c"hipErrorCooperativeLaunchTooLarge", c"too many blocks in cooperative launch";
    NOT_SUPPORTED = 801, c"cudaErrorNotSupported", c"hipErrorNotSupported", c"operation not supported";
    UNKNOWN = 999, c"cudaErrorUnknown", c"hipErrorUnknown", c"unknown error";
}

thread_local! {
    static LAST: Cell<Status> = const { Cell::new(Status::SUCCESS) };
}

/// A kernel's failure, which every later use of a device returns until one is reset.
static STICKY: Mutex<Option<Status>> = Mutex::new(None);
/// The failed launches whose status the program has not read, by the thread that could read it.
static UNREAD: Mutex<Vec<(ThreadId, &Device, Misuse)>> = Mutex::new(Vec::new());

/// A bare code would hide the cause, so what the program could not have foreseen is printed.
impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::OutOfMemory { .. } => return Self::OUT_OF_MEMORY,
            Error::UnknownKernel(_) => return Self::INVALID_FUNCTION,
            Error::Free(_) => return Self::INVALID_VALUE,
            Error::PinOverlap(..) => return Self::ALREADY_REGISTERED,
            Error::Kernel(_) => return kernel_failed(error),
            Error::Device(plugin::Error::Unavailable(_)) => Self::NO_DEVICE,
            Error::Device(plugin::Error::Unsupported(_)) => Self::NOT_SUPPORTED,
            Error::Device(plugin::Error::Image(_)) | Error::MissingSymbol { .. } => Self::NO_IMAGE,
            Error::NoDevice(_) | Error::WrongDevice(..) => Self::NO_DEVICE,
            _ => Self::UNKNOWN,
        };
        stderr::warn(error);
        status
    }
}

fn kernel_failed(error: Error) -> Status {
    let Error::Kernel(failure) = &error else { return Status::UNKNOWN };
    let reason = failure.reason.as_deref().unwrap_or(&failure.fault.what);
    let status = match failure.fault.address {
        _ if reason.to_lowercase().contains("assert") => Status::ASSERTION,
        None if !reason.contains("memory") => Status::LAUNCH_FAILURE,
        _ => Status::ILLEGAL_ADDRESS,
    };
    if lock(&STICKY).replace(status).is_none() {
        let name = ferry_symbols::demangle(&failure.kernel);
        let text = error.to_string().replacen(&failure.kernel, &name, 1);
        stderr::write(&format!("ferry: error: {}\n", text.replacen(" in team ", " in block ", 1)));
        Runtime::get().report_failure(SourceLocation::UNKNOWN, &error.into());
    }
    status
}

pub fn check_sticky() -> Outcome {
    lock(&STICKY).map_or(Ok(()), Err)
}

pub fn clear_sticky() {
    *lock(&STICKY) = None;
}

/// The status of a call that has ended so.
pub fn remember(outcome: Outcome) -> Status {
    let status = outcome.err().unwrap_or(Status::SUCCESS);
    if ![Status::SUCCESS, Status::NOT_READY].contains(&status) {
        LAST.set(status);
    }
    status
}

/// Notes a launch that has failed where only the last error can tell the program so.
pub fn note_unread(device: &'static Device, misuse: Misuse) {
    let mut unread = lock(&UNREAD);
    if !unread.iter().any(|it| it.2.calls == misuse.calls) {
        unread.push((thread::current().id(), device, misuse));
    }
}

/// The program is ending.
pub fn report_unread() {
    for (_, device, misuse) in std::mem::take(&mut *lock(&UNREAD)) {
        stderr::warn(&misuse.message);
        device.notify(|| Event::Misuse(&misuse));
    }
}

fn read_last(clears: bool) -> Status {
    let mut unread = lock(&UNREAD);
    if !unread.is_empty() {
        unread.retain(|it| it.0 != thread::current().id());
    }
    let last = LAST.get();
    // Only a call that has met a kernel's failure tells of it, as on a card, where it takes time.
    if clears && check_sticky() != Err(last) {
        LAST.set(Status::SUCCESS);
    }
    last
}

macro_rules! plain_calls {
    ($($name:ident($($parameter:ident)?) -> $result:ty = $value:expr;)*) => {$(
        #[unsafe(export_name = concat!("__ferry_cudart_", stringify!($name)))]
        #[allow(non_snake_case, reason = "the vendors have chosen it")]
        extern "C" fn $name($($parameter: Status)?) -> $result {
            $value
        }
    )*};
}

plain_calls! {
    cudaGetLastError() -> Status = read_last(true);
    hipGetLastError() -> Status = read_last(true);
    cudaPeekAtLastError() -> Status = read_last(false);
    hipPeekAtLastError() -> Status = read_last(false);
    cudaGetErrorName(status) -> *const c_char = status.texts()[0].as_ptr();
    hipGetErrorName(status) -> *const c_char = status.texts()[1].as_ptr();
    cudaGetErrorString(status) -> *const c_char = status.texts()[2].as_ptr();
    hipGetErrorString(status) -> *const c_char = status.texts()[2].as_ptr();
}
