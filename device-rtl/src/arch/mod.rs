//! The hardware. Each architecture's module has the same items, and the `.ll` files the few that
//! Rust cannot say. There is no inline assembly, so that the virtual GPU can run all of it.
//!
//! One build serves every model of an architecture, so nothing here may assume a wave size.

#[cfg_attr(target_arch = "nvptx64", path = "nvptx.rs")]
#[cfg_attr(target_arch = "amdgpu", path = "amdgpu.rs")]
mod target;

use ferry_abi::extension::marks::Mark;
pub use target::*;

/// The most threads that a block can have.
pub const MAX_THREADS: usize = 1024;

unsafe extern "C" {
    /// A barrier that every thread of the block reaches at the same instruction, and that orders
    /// their memory accesses. OpenMPOpt deletes those that separate nothing.
    #[link_name = "__kmpc_ferry_aligned_barrier"]
    pub safe fn aligned_barrier();

    /// A relaxed `fetch_add` that tools can tell is an arrival at a barrier.
    #[link_name = "__ferry_arrive"]
    pub safe fn arrive(arrivals: &core::sync::atomic::AtomicU32, weight: u32) -> u32;

    /// A `malloc` that tools can tell from the program's.
    #[link_name = "__ferry_malloc_own"]
    pub safe fn malloc_own(bytes: usize) -> *mut u8;

    /// Stops OpenMPOpt from taking one thread's store to `variable` for every thread's own.
    #[link_name = "__ferry_escape"]
    pub safe fn escape(variable: *mut u8);

    safe fn __ferry_mark(mark: Mark, address: *const u8, value: usize);

    /// The memory that the launch added to the block's shared memory.
    #[link_name = "__ferry_dynamic_shared_memory"]
    pub safe fn dynamic_shared_memory() -> *mut u8;
}

unsafe extern "unadjusted" {
    /// Ends the kernel with an error.
    #[link_name = "llvm.trap"]
    pub safe fn trap() -> !;
}

/// Tells tools of an event, and makes no code.
#[inline(always)]
pub fn mark_at<T>(mark: Mark, address: *const T, value: usize) {
    __ferry_mark(mark, address.cast(), value);
}

/// The same for a mark that has no address.
#[inline(always)]
pub fn mark(mark: Mark, value: usize) {
    __ferry_mark(mark, core::ptr::null(), value);
}

/// An axis of the grid. OpenMP's own constructs use only the first.
#[derive(Clone, Copy)]
pub enum Axis {
    X,
    Y,
    Z,
}

/// This thread's number in its block.
pub fn thread() -> u32 {
    thread_along(Axis::X)
}

pub fn block_size() -> u32 {
    block_size_along(Axis::X)
}

/// This block's number in the grid.
pub fn block() -> u32 {
    block_along(Axis::X)
}

pub fn grid_size() -> u32 {
    grid_size_along(Axis::X)
}
