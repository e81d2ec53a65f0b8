//! A program's lines and names, and the way to them from return addresses and symbols.
//!
//! - An address is cheap to note. Debug information is read only when its line is asked for.
//! - What is missing or damaged gives no answer, and never an error.

pub mod caller;
mod frames;
mod intern;
mod loaded;
mod names;
mod source;
mod stack;

pub use frames::{Frame, dwarf, frames, is_programs_own};
pub use loaded::LoadedObject;
pub use names::{demangle, origin_of_kernel};
pub use source::{SourceLocation, Variable};
pub use stack::CallStack;
