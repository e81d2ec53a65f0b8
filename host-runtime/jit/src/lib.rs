//! Compiling device images at run time: LLVM opened on demand, and a cache of its output.
//!
//! - A plugin wraps its compiler in [`Options::compile`]. A cache hit never opens LLVM.
//! - LLVM's diagnostics and fatal errors come back as values; nothing here ends the process.
//! - Nothing is written outside the cache, and a cache that cannot be written is only slower.

mod cache;
pub mod gpu;
mod identity;
mod linker;
mod options;

pub use cache::Compiled;
pub use ferry_llvm as llvm;
pub use linker::{link_shared_object, memory_file};
pub use options::Options;
