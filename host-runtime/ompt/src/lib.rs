//! OMPT: the event stream as callbacks and trace records for an existing tool.
//!
//! - libomp finds and owns the tool, and lends us its callbacks. Without one nothing is attached.
//! - Where LLVM 22 sends a callback, the order and the values are LLVM's.
//! - No lock is held across an event callback, since a tool may call the runtime from it.

mod abi;
mod caller;
mod data_operation;
mod devices;
mod regions;
mod tool;
mod trace;
mod trace_entry_points;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use caller::Caller;
pub use devices::{announce_devices, retire_devices};
pub use tool::connect;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
