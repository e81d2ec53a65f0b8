//! `libomptarget`'s C interface.
//!
//! - An export converts its arguments, calls the runtime and converts the result, inside
//!   [`gate::enter`], which keeps panics and `fork` out.
//! - A directive that fails ends the program, as in LLVM. An API routine returns its error value.
//! - What depends on the compiler's version is in [`compiler`].
//!
//! # Safety
//! Every export trusts its caller to keep the contract of its namesake in LLVM or OpenMP: pointers
//! are null where that allows it, and otherwise valid for what the call describes.

mod compiler;
mod constants;
mod copy;
mod cudart;
mod data;
mod devices;
mod directive;
mod ending;
mod fatal;
mod fork;
mod gate;
mod host_checks;
mod interop;
mod kernel_language;
mod launch;
mod legacy;
mod libomp;
mod lifetime;
mod loader;
mod memory;
mod registrations;
mod replay;
mod tools;
