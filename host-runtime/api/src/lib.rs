//! Runs kernels from Rust, on a GPU or on Ferry's virtual one.
//!
//! - Loading a [`Program`] is the one `unsafe` step, as loading any code is. Each kernel carries its
//!   signature, so a launch with the wrong arguments is an error and not a crash.
//! - A slice is on a device for as long as its guard lives: an [`Input`] or an [`Output`].
//! - This is the runtime under OpenMP programs, so `LIBOMPTARGET_INFO`, the debug variables,
//!   `ferry profile`, `ferry record` and `ferry check` all apply, with Rust's names and lines.
//!
//! ```no_run
//! use ferry_host::{Grid, Program};
//!
//! // SAFETY: the image is our own, built from safe Rust.
//! let program = unsafe { Program::open(["kernels-sm_90.bc"])? };
//! let device = program.device();
//! let (x, mut y) = (vec![1.0f32; 1000], vec![2.0f32; 1000]);
//!
//! let x_there = device.map_to("x", &x)?;
//! let mut y_there = device.map_to_from("y", &mut y)?;
//! let saxpy = program.kernel(device, "saxpy")?;
//! saxpy.launch(Grid::linear(8, 128), (3.0f32, &x_there, &mut y_there))?;
//! y_there.unmap()?;
//! assert_eq!(y[0], 5.0);
//! # Ok::<(), ferry_host::Error>(())
//! ```

mod arguments;
mod device;
mod kernel;
mod labels;
mod mapped;
mod program;
mod start;

pub use arguments::{Argument, Arguments};
pub use device::{Device, devices};
pub use ferry_record as record;
pub use ferry_runtime::abi::signature::Element;
pub use ferry_runtime::plugin::{DeviceInfo, Grid, KernelLimits};
pub use ferry_runtime::{Error, PluginKind, PluginSurvey, Result, survey};
pub use kernel::Kernel;
pub use mapped::{Input, Output};
pub use program::Program;
pub use start::attach_tools;

/// Hooks for kernels, transfers and allocations, with the device's times.
pub mod profile {
    pub use ferry_runtime::{
        Allocation, Context, Interval, KernelLaunch, Operation, Profiler, Transfer, attach_profiler,
    };
}
