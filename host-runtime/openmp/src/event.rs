//! What tools are told: the core's events in OpenMP's terms, and those of constructs and mappings.

use std::sync::Arc;

use ferry_core::Origin;
use ferry_mapping::{Item, MappingEvent, SourceLocation};
use ferry_plugin::{DeviceAddr, Timestamp};

use crate::{
    Allocation, Device, FreeError, KernelLaunch, LoadedImage, Misuse, OperationId, StreamApi,
    Timeline, TraceSpan, Transfer,
};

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
    /// Set for the work of CUDA and HIP calls, which only an [`Event::Follows`] orders with the host.
    pub api: Option<StreamApi>,
}

impl Context {
    pub(crate) fn of(device: &'static Device) -> Self {
        Self { device, queue: None, construct: None, api: None }
    }

    /// The directive's place, if there is one and the compiler gave it.
    pub fn location(&self) -> &'static SourceLocation {
        self.construct.map_or(SourceLocation::UNKNOWN, |construct| construct.location)
    }
}

impl From<&ferry_core::Context> for Context {
    fn from(core: &ferry_core::Context) -> Self {
        let construct = core.origin.map(ConstructInfo::of);
        Self { device: Device::of(core.device), queue: core.stream, construct, api: core.api }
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

impl ConstructInfo {
    fn of(Origin { location, tag }: Origin) -> Self {
        use ConstructKind::{EnterData, ExitData, Target, Update};
        let kind = [Target, EnterData, ExitData, Update][usize::from(tag) / 2 % 4];
        Self { kind, location, nowait: tag % 2 == 1 }
    }

    #[inline]
    pub(crate) fn origin(self) -> Origin {
        Origin { location: self.location, tag: 2 * self.kind as u8 + u8::from(self.nowait) }
    }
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
    /// It has finished, and any data is in place. Sent only while some tool
    /// [wants timing](crate::Tool::wants_timing), on the thread that waits for it.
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
    /// The program has ordered what comes next on one timeline after all so far on another.
    Follows {
        /// The one that waits.
        later: Timeline,
        /// The one that is waited for.
        earlier: Timeline,
    },
    /// This thread starts a function of the program's as the next work of a stream, or has ended it.
    HostFunction(Option<Timeline>),
    /// A CUDA or HIP call has broken a rule.
    Misuse(&'a Misuse),
}

impl Event<'_> {
    /// Shows `tell` an event of the core.
    pub(crate) fn translate(core: &ferry_core::Event<'_>, tell: impl FnOnce(&Event<'_>)) {
        use ferry_core::Event as Core;
        match *core {
            Core::DeviceAdded => tell(&Event::DeviceAdded),
            Core::DeviceStarted => tell(&Event::DeviceStarted),
            Core::DeviceStopped => tell(&Event::DeviceStopped),
            Core::ImageLoaded(image) => tell(&Event::ImageLoaded(image)),
            Core::ImageUnloaded(image) => tell(&Event::ImageUnloaded(image)),
            Core::Submitting(id, operation) => tell(&Event::Submitting(id, &operation.into())),
            Core::Submitted(id, operation) => tell(&Event::Submitted(id, &operation.into())),
            Core::Completed { id, operation, start, end } => {
                tell(&Event::Completed { id, operation: &operation.into(), start, end });
            }
            Core::DeviceTrace(spans) => tell(&Event::DeviceTrace(spans)),
            Core::BadFree(error) => tell(&Event::BadFree(error)),
            Core::Follows { later, earlier } => tell(&Event::Follows { later, earlier }),
            Core::HostFunction(stream) => tell(&Event::HostFunction(stream)),
            Core::Misuse(misuse) => tell(&Event::Misuse(misuse)),
        }
    }
}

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

impl From<&ferry_core::Operation> for Operation {
    fn from(core: &ferry_core::Operation) -> Self {
        use ferry_core::Operation as Core;
        match *core {
            Core::Allocate(block) => Self::Allocate(block),
            Core::Free(block) => Self::Free(block),
            Core::CopyToDevice(transfer) => Self::CopyToDevice(transfer),
            Core::CopyToHost(transfer) => Self::CopyToHost(transfer),
            Core::CopyBetween { from_device, from, to, bytes } => {
                Self::CopyBetween { from_device: Device::of(from_device), from, to, bytes }
            }
            Core::Fill { to, value, bytes } => Self::Fill { to, value, bytes },
            Core::Launch(ref launch) => Self::Launch(Arc::clone(launch)),
        }
    }
}
