//! Finds the compilers and vendor tools that Ferry drives. It installs nothing; when something is
//! missing, the error holds the command that mends it.

pub mod llvm;
