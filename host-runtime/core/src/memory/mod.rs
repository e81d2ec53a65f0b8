//! Device memory: what it is for, where it comes from, and copies by address.

mod copy;
mod explicit;
mod ledger;
mod pins;
mod pool;
mod usage;

pub use copy::{Address, copy_runs};
pub use ledger::{FreeError, Ledger};
pub use pins::Pins;
pub use pool::{BlockCache, Pool};
pub use usage::{Allocation, Purpose, Transfer};
