//! What every GPU language needs of a host runtime, above the plugins.
//!
//! - A [`Library`] holds device code. [`register`] numbers the [`Device`]s that can run it. A device
//!   starts, and a library's image loads, when first needed.
//! - All work goes through a [`Stream`], and runs in the order in which it was submitted. A
//!   [`StreamEvent`] lets one stream wait for another. A [`Lease`] lends the calling thread's own
//!   stream, so threads that work on separate data share no lock.
//! - Everything that happens is an [`Event`]. With no [`Tool`] attached, one costs a branch.
//! - Each [`Error`] has a variant of its own, so that a C interface can turn it into a status code.
//! - Devices are never torn down. Other threads and destructors may use them until the process ends.
//! - This crate knows nothing of mappings, directives or libomp, and never ends the process.

mod config;
mod device;
mod entry;
mod error;
mod event;
mod image;
mod kernel;
mod library;
mod memory;
mod plugins;
mod registry;
mod selection;
mod stream;
mod tool;

use ferry_os::lock;

pub use config::Config;
pub use device::{Device, MAX_DEVICES};
pub use entry::{Entry, EntryKind};
pub use error::{Error, KernelFailure, LaunchLimit, Result};
pub use event::{
    Context, Event, GridRequest, KernelLaunch, Misuse, Operation, OperationId, Origin, StreamApi,
    Timeline,
};
pub use ferry_device_services::TraceSpan;
pub use image::{DeviceGlobal, LoadedImage};
pub use kernel::{Kernel, Parameter};
pub use library::{ImageBytes, Library};
pub use memory::{Address, Allocation, FreeError, Purpose, Transfer, copy_runs};
pub use plugins::{PluginKind, PluginSurvey, survey};
pub use registry::{
    Language, find_kernel, generation, libraries, load_kernel, register, reset, retire, unload,
};
pub use stream::{Launch, Lease, Staging, Stream, StreamEvent};
pub use tool::{Interceptor, Tool, attach, shut_down, time_operations};
