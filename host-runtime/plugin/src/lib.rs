//! The interface between the host runtime and its devices.
//!
//! - Plugins are thin. Validation, pooling of memory and queues, grid choice and recording happen
//!   once, above these traits. A plugin reports only what its caller could not foresee.
//! - A plugin knows GPUs, not OpenMP. It never reads a kernel or device environment.
//! - Every object frees its driver resource when dropped and keeps its parents alive, so they may
//!   be dropped in any order, on any thread. At process exit none is dropped at all.
//! - Each plugin crate offers `discover() -> Result<Box<dyn Plugin>>`. It opens the driver, and its
//!   error says why the plugin is absent. A plugin that is found has at least one device.

mod address;
mod clock;
mod container;
mod device;
mod error;
mod image;
mod launch;
mod range;

pub use address::{DeviceAddr, HostAddr};
pub use clock::Timestamp;
pub use container::Container;
pub use device::{
    ALLOCATION_ALIGNMENT, Device, DeviceInfo, DeviceOptions, Event, Global, Limit, MemoryKind,
    Module, NativeHandles, Plugin, Queue, Reservation,
};
pub use error::{Error, Fault, Result};
pub use image::{Architecture, Image, ImageFormat};
pub use launch::{Grid, Kernel, KernelHandle, KernelLimits, Launch, LaunchId};
pub use range::HostRange;
