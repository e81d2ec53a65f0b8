//! Write GPU kernels in safe, `no_std` Rust. `ferry rust` builds a crate of them into images that run
//! on NVIDIA GPUs, AMD GPUs and the virtual GPU.
//!
//! - [`kernel!`] declares a kernel. Every thread of the grid runs it.
//! - Kernels read `&[T]` and write [`Output`], which any number of threads can use at once.
//! - [`check!`] and [`trace!`] obey `-fopenmp-target-debug` and `LIBOMPTARGET_DEVICE_RTL_DEBUG`, as
//!   the OpenMP runtime's own assertions and tracing do.
//! - A panic, such as an index out of bounds, ends the kernel with a trap.
//!
//! ```no_run
//! use ferry_device::{Output, grid_stride, kernel};
//!
//! kernel! {
//!     /// y = a x + y
//!     fn saxpy(a: f32, x: &[f32], y: Output<f32>) {
//!         for i in grid_stride(x.len()) {
//!             y.set(i, a * x[i] + y.get(i));
//!         }
//!     }
//! }
//! # fn main() {}
//! ```

#![no_std]

mod debug;
mod grid;
mod kernel;
pub mod math;
mod output;

pub use ferry_abi::signature::Element;
pub use grid::{Axis, barrier, grid_stride, team, team_count, team_size, thread};
pub use output::Output;

/// What the macros expand to. It may change in any release.
#[doc(hidden)]
pub mod private {
    pub use ferry_abi::signature::{INPUT, OUTPUT};

    pub use crate::debug::{Guard, checks, fail};
    pub use crate::kernel::{input, start};
    pub use crate::output::{TeamCell, output};
}
