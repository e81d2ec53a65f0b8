//! OMPT: the event stream as callbacks and trace records for an existing tool.
//!
//! - libomp finds and owns the tool, and lends us its callbacks. Without one nothing is attached.
//! - Where LLVM 22 sends a callback, the order and the values are LLVM's.
//! - No lock is held across an event callback, since a tool may call the runtime from it.

mod abi;
mod caller;
mod connection;
mod data_operation;
mod devices;
mod handle;
mod regions;
mod tool;
mod trace;
mod trace_entry_points;

pub use caller::Caller;
pub use connection::connect;
pub use devices::{announce_devices, retire_devices};
use ferry_os::lock;
