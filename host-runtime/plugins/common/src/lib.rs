//! What the plugins for real GPUs have in common.
//!
//! - A plugin implements [`Backend`] and [`Stream`], which stay close to its driver. [`GpuDevice`]
//!   makes a [`Device`](ferry_plugin::Device) of them: it stages copies through pinned memory, and
//!   works out which kernel a fault belongs to.
//! - [`Chain`], [`Pool`], [`Clock`], [`Process`] and [`Reserved`] are parts to build a backend from.
//! - [`driver_interface!`] declares a driver's C interface once, both to load it at run time and to
//!   check it against the vendor's header.

mod backend;
mod blame;
mod chain;
mod clock;
mod device;
pub mod interface;
mod kernels;
mod pinned;
mod pool;
mod process;
mod queue;
mod reservation;
mod staging;
mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

use ferry_plugin::{Error, Result};

pub use backend::{Backend, Direction, HostBuffer, Stream};
pub use chain::{Chain, Step};
pub use clock::{Anchor, Clock};
pub use device::GpuDevice;
pub use kernels::{KernelTable, arguments, clamp_defaults, run_alone};
pub use pool::{Lease, Pool};
pub use process::Process;
pub use reservation::{Reserved, VirtualMemory};
pub use text::{text_of, uuid_text};

/// Locks `mutex`. No panic leaves the state of a plugin half changed, so poison means nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Deals with the result of giving a resource back, where no caller is left to tell.
pub fn released(result: Result<()>) {
    match result {
        // After a fault every call fails in the same way, and the first has been reported. A
        // driver that has shut down has taken everything back.
        Ok(()) | Err(Error::Fault(_) | Error::Unavailable(_)) => {}
        Err(error) => ferry_settings::stderr::warn(error),
    }
}
