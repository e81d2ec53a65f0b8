//! The OpenMP layer of Ferry's host runtime, between the C exports and [`ferry_core`].
//!
//! - A [`Library`] is registered with the one [`Runtime`]. Each [`Device`] is one of the core's, with
//!   a table of mappings.
//! - Each directive is a [`Construct`]. It borrows its thread's stream and scratch lists, so threads on
//!   disjoint data share no lock and a construct allocates next to nothing.
//! - A [`Tool`] hears the core's events and those of constructs and mappings, as one sequence of
//!   [`Event`]s. With no tool attached, an event costs a branch.
//! - This crate knows neither libomp nor how a compiler lays out its calls, and never ends the
//!   process.

mod config;
mod construct;
mod device;
mod error;
mod event;
mod globals;
mod grid;
mod info;
mod kernel;
mod memory;
mod per_queue;
mod profiler;
mod requirements;
mod runtime;
mod tool;

use ferry_os::lock;

pub use construct::{Construct, ImplicitParameter, LaunchRequest};
pub use device::Device;
pub use error::{Error, Result};
pub use event::{ConstructInfo, ConstructKind, Context, Event, Operation};
pub use ferry_core::{
    Allocation, DeviceGlobal, Entry, EntryKind, FreeError, GridRequest, ImageBytes, Kernel,
    KernelFailure, KernelLaunch, Library, LoadedImage, Misuse, OperationId, PluginKind,
    PluginSurvey, Purpose, StreamApi, Timeline, TraceSpan, Transfer, survey,
};
pub use info::{InfoFlags, describe_mappings, log_info, set_info_flags};
pub use kernel::split_kernel_name;
pub use memory::{Place, Rectangle, copy, copy_rectangle};
pub use per_queue::PerQueue;
pub use profiler::{Interval, Profiler, attach_profiler};
pub use runtime::Runtime;
pub use tool::{Interceptor, InterceptorFactory, Tool, Tool as Observer, attach};
pub use {ferry_abi as abi, ferry_mapping as mapping};

/// The interface between the runtime and its devices.
pub mod plugin {
    pub use ferry_plugin::*;
    // The rest have crates of their own, and are here because released code names them so.
    pub use {ferry_bitcode as bitcode, ferry_os::lock};

    /// Devices that run on the host's own processor.
    pub mod cpu {
        pub use ferry_os::physical_memory_bytes;
        pub use ferry_plugin_common::cpu::*;
    }
}
