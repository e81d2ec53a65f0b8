//! What observers are told.

use std::sync::Arc;

use ferry_device_services::TraceSpan;
use ferry_mapping::{Item, MappingEvent, SourceLocation};
use ferry_plugin::{DeviceAddr, Grid, HostAddr, LaunchId, Timestamp};

use crate::{Allocation, Device, FreeError, GridRequest, Kernel, LoadedImage, Transfer};

/// Where an event happens.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Context {
    /// The device.
    pub device: &'static Device,
    /// The number of the device's queue, from 0. Work on one queue never overlaps.
    pub queue: Option<u32>,
    /// The directive being carried out. API calls and image loads have none.
    pub construct: Option<ConstructInfo>,
}

impl Context {
    pub(crate) fn of(device: &'static Device) -> Self {
        Self { device, queue: None, construct: None }
    }

    /// The directive's place, if there is one and the compiler gave it.
    pub fn location(&self) -> &'static SourceLocation {
        self.construct.map_or(SourceLocation::UNKNOWN, |construct| construct.location)
    }
}

/// One directive.
#[derive(Clone, Copy, Debug)]
pub struct ConstructInfo {
    /// What it does.
    pub kind: ConstructKind,
    /// Where it is.
    pub location: &'static SourceLocation,
    /// Whether it has `nowait`, so that it may end on another thread.
    pub nowait: bool,
}

/// What a directive does. `target data` is an entry and, later, an exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConstructKind {
    /// `target`.
    Target,
    /// `target enter data`.
    EnterData,
    /// `target exit data`.
    ExitData,
    /// `target update`.
    Update,
}

/// Something that happened on a device. It is told on the thread that caused it.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The device got its number. It has not started.
    DeviceAdded,
    /// The device has started.
    DeviceStarted,
    /// The process is ending, and the device had started.
    DeviceStopped,
    /// An image is loaded and its variables are mapped. Its constructors come next.
    ImageLoaded(&'a LoadedImage),
    /// The library of an image is gone.
    ImageUnloaded(&'a LoadedImage),
    /// A construct begins, with these items.
    ConstructBegin(&'a [Item]),
    /// All work of the construct on this queue has finished.
    ConstructEnd,
    /// A decision of the mapping rules.
    Mapping(MappingEvent<'a>),
    /// An operation is about to be submitted.
    Submitting(OperationId, &'a Operation),
    /// It has been submitted, or has failed. An allocation now has its address.
    Submitted(OperationId, &'a Operation),
    /// It has finished, and any data is in place. Sent only while some observer
    /// [wants timing](crate::Observer::wants_timing), on the thread that waits for it.
    Completed {
        /// As when it was submitted.
        id: OperationId,
        /// What it was.
        operation: &'a Operation,
        /// When the device began it.
        start: Timestamp,
        /// When the device finished it.
        end: Timestamp,
    },
    /// The device runtime's traced calls, in the kernel that has just finished on this queue.
    DeviceTrace(&'a [TraceSpan]),
    /// `omp_get_mapped_ptr` gave the program this address.
    AddressTaken(DeviceAddr),
    /// The program freed an address that it did not own. Nothing was freed.
    BadFree(&'a FreeError),
}

/// Tells an operation from all others of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OperationId(pub u64);

/// One piece of work for a device.
#[derive(Clone)]
#[non_exhaustive]
pub enum Operation {
    /// Memory is taken, from a pool or from the driver.
    Allocate(Allocation),
    /// Memory is given back.
    Free(Allocation),
    /// A copy from the host.
    CopyToDevice(Transfer),
    /// A copy to the host.
    CopyToHost(Transfer),
    /// A copy to this device, from itself or a peer.
    CopyBetween {
        /// The source's device.
        from_device: &'static Device,
        /// The source.
        from: DeviceAddr,
        /// The destination.
        to: DeviceAddr,
        /// The size.
        bytes: usize,
    },
    /// `omp_target_memset`.
    Fill {
        /// The destination.
        to: DeviceAddr,
        /// What each byte becomes.
        value: u8,
        /// The size.
        bytes: usize,
    },
    /// A kernel.
    Launch(Arc<KernelLaunch>),
}

/// A launch as the device gets it.
#[non_exhaustive]
pub struct KernelLaunch {
    /// The same as in the [`Launch`](ferry_plugin::Launch) that the plugin gets.
    pub id: LaunchId,
    /// The kernel.
    pub kernel: Arc<Kernel>,
    /// What the program asked for.
    pub request: GridRequest,
    /// What it got.
    pub grid: Grid,
    /// Bytes of dynamic shared memory per team.
    pub dynamic_shared_bytes: u32,
    /// The parameters: 8 bytes each for an OpenMP kernel, the implicit one included.
    pub arguments: Vec<u8>,
    /// The positions of those that hold an `indirect` function, with the host's address for it.
    pub function_arguments: Vec<(usize, HostAddr)>,
}
