//! Installs what the tasks, tests and benchmarks need. The `ferry` command uses none of this.

pub mod apt;
pub mod clang;
pub mod llvm19;
pub mod vendor;
