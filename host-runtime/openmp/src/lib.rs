//! Ferry's host runtime, between the C exports and the plugins.
//!
//! - A [`Library`] is registered with the one [`Runtime`], which adds the [`Device`]s that can run
//!   it. A device starts, and an image loads, when first needed.
//! - Each directive is a [`Construct`]. It borrows its thread's queue, block cache and scratch
//!   lists, so threads on disjoint data share no lock and a construct allocates next to nothing.
//! - Everything that happens is an [`Event`]. With no [`Observer`] attached one costs a branch.
//! - Devices are never torn down. Other threads and destructors may offload until the process ends.
//! - This crate knows neither libomp nor how a compiler lays out its calls, and never ends the
//!   process.
//! - Modules depend one way, from `runtime` down, but for one knot: an event carries the device,
//!   image or kernel that it is about, and those emit events through their streams.

mod config;
mod construct;
mod device;
mod entry;
mod error;
mod event;
mod grid;
mod image;
mod info;
mod interceptor;
mod kernel;
mod ledger;
mod library;
mod memory;
mod observer;
mod per_queue;
mod pins;
mod plugins;
mod pool;
mod profiler;
mod registry;
mod requirements;
mod runtime;
mod selection;
mod stream;
mod usage;

use ferry_os::lock;

pub use construct::{Construct, ImplicitParameter, LaunchRequest};
pub use device::Device;
pub use entry::{Entry, EntryKind};
pub use error::{Error, KernelFailure, Result};
pub use event::{
    ConstructInfo, ConstructKind, Context, Event, KernelLaunch, Operation, OperationId,
};
pub use ferry_device_services::TraceSpan;
pub use grid::GridRequest;
pub use image::{DeviceGlobal, LoadedImage};
pub use info::{InfoFlags, describe_mappings, log_info, set_info_flags};
pub use interceptor::{Interceptor, InterceptorFactory};
pub use kernel::{Kernel, split_kernel_name};
pub use ledger::FreeError;
pub use library::{ImageBytes, Library};
pub use memory::{Place, Rectangle, copy, copy_rectangle};
pub use observer::{Observer, attach};
pub use per_queue::PerQueue;
pub use plugins::{PluginKind, PluginSurvey, survey};
pub use profiler::{Interval, Profiler, attach_profiler};
pub use runtime::Runtime;
pub use usage::{Allocation, Purpose, Transfer};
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
