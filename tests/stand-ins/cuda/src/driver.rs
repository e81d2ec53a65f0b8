//! The driver's state, and what every call goes through.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::process;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::CUresult;
pub use cudarc::driver::sys::cudaError_enum::*;
use ferry_plugin::Error;
use ferry_stand_in::{Handles, Memory, Misuse, VirtualMemory, control, require};

use crate::devices::Card;
use crate::modules::{Function, Module};
use crate::streams::{Event, Stream};

pub type Outcome<T = ()> = Result<T, Refusal>;

pub enum Refusal {
    /// What a correct caller may meet too.
    Status(CUresult),
    Misuse(Misuse),
}

impl From<CUresult> for Refusal {
    fn from(status: CUresult) -> Self {
        Self::Status(status)
    }
}

impl From<Misuse> for Refusal {
    fn from(misuse: Misuse) -> Self {
        Self::Misuse(misuse)
    }
}

/// A twin that does not work must not pass for a failure of the driver.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Misuse(Misuse(error.to_string()))
    }
}

/// Where a function is to put a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn set(self, value: T) -> Outcome {
        require!(!self.0.is_null(), "a pointer for a result is null");
        // SAFETY: only C callers make an `Out`, and `cuda.h` has them pass writable memory.
        unsafe { self.0.write(value) };
        Ok(())
    }
}

/// A string that a function is given.
#[repr(transparent)]
pub struct Name(*const c_char);

impl Name {
    pub fn get(&self) -> Outcome<CString> {
        require!(!self.0.is_null(), "the name is null");
        // SAFETY: only C callers make a `Name`, and `cuda.h` has them pass a C string.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_owned())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    Nothing,
    Init,
    /// A current context that is active and has not faulted.
    Context,
}

#[derive(Default)]
pub struct Driver {
    /// The process that called `cuInit`.
    process: Option<u32>,
    shut_down: bool,
    pub cards: Vec<Card>,
    pub memory: Memory,
    pub virtual_memory: VirtualMemory,
    pub streams: Handles<Stream>,
    pub events: Handles<Event>,
    pub modules: Handles<Module>,
    pub functions: Handles<Function>,
}

thread_local! {
    /// The device whose primary context is current.
    pub static CURRENT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The device of the current context, in a function that needs one.
pub fn current() -> usize {
    CURRENT.get().expect("the function needs a context")
}

pub fn check_owner(device: usize) -> Outcome {
    require!(device == current(), "an object of device {device} is used in the wrong context");
    Ok(())
}

pub fn version() -> i32 {
    ferry_settings::read("STAND_IN_CUDA").unwrap_or(12090)
}

fn lock() -> MutexGuard<'static, Driver> {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn call(function: &str, needs: Needs, body: impl FnOnce(&mut Driver) -> Outcome) -> u32 {
    if let Some(status) = control::enter(function) {
        return status;
    }
    let mut driver = lock();
    match driver.admit(needs).and_then(|()| body(&mut driver)) {
        Ok(()) => CUDA_SUCCESS as u32,
        Err(Refusal::Status(status)) => status as u32,
        Err(Refusal::Misuse(misuse)) => {
            control::report(function, &misuse);
            CUDA_ERROR_ILLEGAL_STATE as u32
        }
    }
}

impl Driver {
    fn admit(&self, needs: Needs) -> Outcome {
        if needs >= Needs::Init {
            require!(self.process.is_some(), "cuInit has not been called");
            self.check_alive()?;
        }
        if needs == Needs::Context {
            require!(CURRENT.get().is_some(), "no context is current");
            let card = &self.cards[current()];
            require!(!card.retains.is_empty(), "the current context has been released");
            card.fault.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    fn check_alive(&self) -> Outcome {
        match self.process {
            Some(parent) if parent != process::id() => Err(CUDA_ERROR_NOT_INITIALIZED.into()),
            _ if self.shut_down => Err(CUDA_ERROR_DEINITIALIZED.into()),
            _ => Ok(()),
        }
    }

    /// Passes on the result of running work on the current device, which a fault ends for good.
    pub fn ran<T>(&mut self, result: Result<T, Error>) -> Outcome<T> {
        let status = match result {
            Ok(value) => return Ok(value),
            Err(Error::Fault(fault)) if fault.address.is_some() => CUDA_ERROR_ILLEGAL_ADDRESS,
            Err(Error::Fault(_)) => CUDA_ERROR_LAUNCH_FAILED,
            Err(other) => return Err(other.into()),
        };
        self.cards[current()].fault = Some(status);
        let streams = self.streams.objects().filter(|stream| stream.device == current());
        streams.for_each(|stream| stream.backlog.abandon());
        Err(status.into())
    }
}

extern "C" fn shut_down() {
    lock().shut_down = true;
}

fn status_text(status: u32) -> Outcome<*const c_char> {
    const KNOWN: [CUresult; 10] = [
        CUDA_ERROR_INVALID_VALUE,
        CUDA_ERROR_NOT_INITIALIZED,
        CUDA_ERROR_DEINITIALIZED,
        CUDA_ERROR_INVALID_IMAGE,
        CUDA_ERROR_INVALID_PTX,
        CUDA_ERROR_NO_BINARY_FOR_GPU,
        CUDA_ERROR_ILLEGAL_STATE,
        CUDA_ERROR_ILLEGAL_ADDRESS,
        CUDA_ERROR_LAUNCH_FAILED,
        CUDA_ERROR_UNKNOWN,
    ];
    static NAMES: LazyLock<[String; 10]> = LazyLock::new(|| KNOWN.map(|it| format!("{it:?}\0")));
    let index = KNOWN.iter().position(|known| *known as u32 == status);
    Ok(NAMES[index.ok_or(CUDA_ERROR_INVALID_VALUE)?].as_ptr().cast())
}

entry_points! {
    Nothing fn cuInit(driver, flags: u32) {
        require!(flags == 0, "the flags are not zero");
        driver.check_alive()?;
        if driver.process.is_none() {
            driver.cards = Card::from_environment()?;
            driver.process = Some(process::id());
            // SAFETY: the handler is in this library, which the C library tracks.
            assert_eq!(unsafe { libc::atexit(shut_down) }, 0);
        }
        Ok(())
    }

    Nothing fn cuDriverGetVersion(_, out: Out<i32>) {
        out.set(version())
    }

    Nothing fn cuGetErrorName(_, status: u32, out: Out<*const c_char>) {
        out.set(status_text(status)?)
    }

    Nothing fn cuGetErrorString(_, status: u32, out: Out<*const c_char>) {
        status_text(status)?;
        out.set(c"says the stand-in".as_ptr())
    }
}
