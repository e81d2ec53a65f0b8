//! The raw state of one core while it runs a kernel: its registers, stacks and shared memory, and the
//! ways in and out of compiled code. It knows nothing of whose turn it is.

mod arithmetic;
pub mod fiber;
mod memory;
mod signals;
mod state;
mod subscribers;
mod view;

pub use arithmetic::DefaultArithmetic;
pub use memory::{Guarded, Stacks, most_resident_teams};
pub use signals::{catch_faults, watch};
pub use state::{Crash, Failure, Processor, fail, raise};
pub use view::{Backtrace, Core, Sites};
