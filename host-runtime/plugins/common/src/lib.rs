//! What the plugins have in common.
//!
//! - A plugin whose kernels run on the host's own processor builds on [`cpu`].
//! - A plugin for a GPU implements [`Backend`] and [`Stream`], which stay close to its driver.
//!   [`GpuDevice`] makes a [`Device`](ferry_plugin::Device) of them: it stages copies through pinned
//!   memory, and works out which kernel a fault belongs to.
//! - [`Calls`], [`Chain`], [`Pool`], [`Clock`], [`PageLocks`], [`Process`] and [`Reserved`] are parts
//!   to build a backend from.
//! - [`driver_interface!`] declares a driver's C interface once, both to load it at run time and to
//!   check it against the vendor's header.

mod aligned;
mod backend;
mod blame;
mod calls;
mod chain;
mod clock;
pub mod cpu;
mod device;
pub mod faults;
pub mod interface;
mod kernels;
mod page_locks;
mod pinned;
mod pool;
mod process;
mod queue;
mod reservation;
mod shared;
mod staging;
mod text;

use ferry_plugin::{Error, Result};

pub use aligned::AlignedBytes;
pub use backend::{Backend, Direction, HostBuffer, Stream};
pub use calls::{Calls, address, pointer};
pub use chain::{Chain, Step};
pub use clock::{Anchor, Clock};
pub use device::GpuDevice;
pub use ferry_os::lock;
pub use kernels::{KernelTable, arguments, clamp_defaults, default_grid, run_alone};
pub use page_locks::{PageLocks, partly_pinned};
pub use pool::{Lease, Pool};
pub use process::Process;
pub use reservation::{Reserved, VirtualMemory};
pub use text::{text_of, uuid_text};

/// Deals with the result of giving a resource back, where no caller is left to tell.
pub fn released(result: Result<()>) {
    match result {
        // After a fault every call fails in the same way, and the first has been reported. A
        // driver that has shut down has taken everything back.
        Ok(()) | Err(Error::Fault(_) | Error::Unavailable(_)) => {}
        Err(error) => ferry_settings::stderr::warn(error),
    }
}
