//! Every layout and flag that compiler, host runtime and device runtime agree on, written once.
//!
//! This crate has no behaviour. Layouts are those of LLVM 22 on 64-bit targets; each is pinned by
//! a compile-time check of its size.

#![no_std]

pub mod environment;
pub mod extension;
pub mod kernel_language;
pub mod launch;
pub mod map_type;
pub mod registration;
pub mod schedule;
pub mod signature;
pub mod source;
