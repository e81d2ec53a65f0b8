//! The driver's state, and what every call goes through.

mod constructors;
mod cubin;
mod devices;
mod memory;
mod modules;
mod streams;

use std::cell::Cell;
use std::ffi::c_char;
use std::process;
use std::sync::{LazyLock, Mutex, MutexGuard};

use cudarc::driver::sys::CUresult;
use ferry_plugin::Error;
use ferry_stand_in::calls::{Name, Out, Outcome};
use ferry_stand_in::{Handles, Memory, VirtualMemory, control, require};

use self::devices::Card;
use self::modules::{Function, Module};
use self::streams::{Event, Stream};

/// Defines the header's statuses as numbers, and `STATUS_NAMES`.
macro_rules! statuses {
    ($($name:ident),* $(,)?) => {
        $(const $name: u32 = CUresult::$name as u32;)*
        const STATUS_NAMES: &[(u32, &str)] = &[$(($name, concat!(stringify!($name), "\0"))),*];
    };
}

statuses! {
    CUDA_SUCCESS,
    CUDA_ERROR_INVALID_VALUE,
    CUDA_ERROR_OUT_OF_MEMORY,
    CUDA_ERROR_NOT_INITIALIZED,
    CUDA_ERROR_DEINITIALIZED,
    CUDA_ERROR_NO_DEVICE,
    CUDA_ERROR_INVALID_IMAGE,
    CUDA_ERROR_NO_BINARY_FOR_GPU,
    CUDA_ERROR_INVALID_PTX,
    CUDA_ERROR_ILLEGAL_STATE,
    CUDA_ERROR_NOT_FOUND,
    CUDA_ERROR_NOT_READY,
    CUDA_ERROR_ILLEGAL_ADDRESS,
    CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
    CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
    CUDA_ERROR_LAUNCH_FAILED,
    CUDA_ERROR_UNKNOWN,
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
    ferry_os::lock(&DRIVER)
}

pub fn call(function: &str, needs: Needs, body: impl FnOnce(&mut Driver) -> Outcome) -> u32 {
    if let Some(status) = control::enter(function) {
        return status;
    }
    let mut driver = lock();
    match driver.admit(needs).and_then(|()| body(&mut driver)) {
        Ok(()) => CUDA_SUCCESS,
        Err(refusal) => refusal.status(function, CUDA_ERROR_ILLEGAL_STATE),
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
    let known = STATUS_NAMES.iter().find(|(known, _)| *known == status);
    Ok(known.ok_or(CUDA_ERROR_INVALID_VALUE)?.1.as_ptr().cast())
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
