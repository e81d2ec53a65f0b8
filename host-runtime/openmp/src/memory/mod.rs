//! What programs do with device memory through the API, rather than through directives.

mod copy;
mod explicit;
mod pin;

pub use copy::{Place, Rectangle, copy, copy_rectangle};
pub(crate) use pin::PinMappedMemory;
