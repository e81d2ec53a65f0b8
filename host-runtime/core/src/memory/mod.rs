//! Device memory: the pool behind every allocation, and what programs do with it through the API.

mod copy;
mod explicit;
mod pin;
mod pool;

pub use copy::{Place, Rectangle, copy, copy_rectangle};
pub use explicit::FreeError;
pub(crate) use explicit::Ledger;
pub(crate) use pin::{PinMappedMemory, Pins};
pub(crate) use pool::{BlockCache, Pool};
