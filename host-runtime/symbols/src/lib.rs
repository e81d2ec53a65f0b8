//! From return addresses and symbols to a program's lines and names, for the tools.
//!
//! - An address is cheap to note. Debug information is read only when its line is asked for.
//! - What is missing or damaged gives no answer, and never an error.

pub mod caller;
mod frames;
mod loaded;
mod names;

pub use frames::{Frame, dwarf, frames};
pub use loaded::LoadedObject;
pub use names::{demangle, origin_of_kernel};
