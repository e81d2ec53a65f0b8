//! The OpenMP device runtime: what compiled code calls on NVIDIA and AMD GPUs.
//!
//! - `portable` is arithmetic and lock-free protocols. It knows no GPU, and is tested on the host.
//! - `arch` is the only place that knows which GPU it is.
//! - `gpu` is the entry points and their state. Its interface is C symbols, not Rust items.
//!
//! Only `cargo xtask build-device` makes a usable library, because it amends what rustc cannot say:
//! address spaces, `convergent` and linkage. Every entry point is inlined into the program unless it
//! is marked `#[cold]`, and gives way to a definition of the program's own.
//!
//! `#[cold]` stands for `#[inline(never)]` throughout, because rustc drops the latter on AMDGPU.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(
    any(target_arch = "nvptx64", target_arch = "amdgpu"),
    feature(abi_unadjusted, core_intrinsics, link_llvm_intrinsics),
    allow(internal_features)
)]

#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
mod arch;
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
mod gpu;
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu", test))]
#[cfg_attr(test, allow(dead_code, reason = "only GPUs use all of it"))]
mod portable;
