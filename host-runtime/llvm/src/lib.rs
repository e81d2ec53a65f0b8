//! A thin layer over LLVM's C API. Making the first [`Context`] or [`TargetMachine`] opens libLLVM.

mod context;
pub mod ir;
mod module;
mod needs;
mod sys;
mod target;

pub use context::Context;
pub use module::Module;
pub use target::{FileKind, OptLevel, TargetMachine};
