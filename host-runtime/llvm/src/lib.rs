//! A thin layer over LLVM's C API. Making the first [`Context`] or [`TargetMachine`] opens libLLVM.
//!
//! The user's program may use the same libLLVM. So inside one, this crate sets none of LLVM's
//! command-line options, and replaces no handler of the program's.

mod context;
mod enums;
mod fatal;
#[cfg(test)]
mod header_check;
pub mod ir;
mod library;
mod module;
mod needs;
mod sys;
mod target;

pub use context::Context;
pub use ferry_toolchain::llvm::Release;
pub use library::{producer, reader_of, set_process_options, with_release};
pub use module::Module;
pub use target::{FileKind, OptLevel, TargetMachine};
