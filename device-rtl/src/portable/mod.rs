//! What needs no GPU.

pub mod count;
pub mod fold;
#[cfg(not(target_arch = "nvptx64"))]
pub mod heap;
pub mod schedule;
