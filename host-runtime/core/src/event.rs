//! What observers are told.

use std::sync::Arc;

use ferry_device_services::TraceSpan;
use ferry_mapping::{Item, MappingEvent, SourceLocation, Variable};
use ferry_plugin::{DeviceAddr, Grid, HostAddr, MemoryKind, Timestamp};

use crate::{Device, GridRequest, Kernel, LoadedImage};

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
    BadFree(&'a crate::FreeError),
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

/// Why memory is taken or copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// For a `map`, `to` or `from` clause.
    Mapping,
    /// To point the device copy of a pointer at device memory.
    Attachment,
    /// For a kernel's `private` or `firstprivate` copy.
    Private,
    /// For an `omp_target_*` call.
    Explicit,
    /// For the runtime itself, such as the buffer of a teams reduction.
    Scratch,
}

/// A block of device memory.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Allocation {
    /// Where it is; null until it has been allocated, and if that failed.
    pub address: DeviceAddr,
    /// Its size.
    pub bytes: usize,
    /// Where it lives.
    pub kind: MemoryKind,
    /// Why it is taken.
    pub purpose: Purpose,
    /// The host bytes that it will stand for, or null. A mapping's `Free` does not know them.
    pub host: HostAddr,
    /// Their name.
    pub variable: &'static Variable,
}

impl Allocation {
    /// Nameless device memory, yet to be allocated.
    #[inline]
    pub fn new(bytes: usize, purpose: Purpose) -> Self {
        Self {
            address: DeviceAddr::NULL,
            bytes,
            kind: MemoryKind::Device,
            purpose,
            host: HostAddr::NULL,
            variable: Variable::UNKNOWN,
        }
    }
}

/// A copy between host and device. It leaves attached pointers as they are, on both sides.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Transfer {
    /// The host's bytes.
    pub host: HostAddr,
    /// The device's.
    pub device: DeviceAddr,
    /// The size.
    pub bytes: usize,
    /// Why they are copied.
    pub purpose: Purpose,
    /// Their name. For mapped data it is the one under which they were first mapped.
    pub variable: &'static Variable,
    /// Their name in the clause that asks for the copy.
    pub written_as: &'static Variable,
}

impl Transfer {
    #[inline]
    pub(crate) fn new(
        host: HostAddr,
        device: DeviceAddr,
        bytes: usize,
        purpose: Purpose,
        variable: &'static Variable,
    ) -> Self {
        Self { host, device, bytes, purpose, variable, written_as: variable }
    }
}

/// A launch as the device gets it.
#[non_exhaustive]
pub struct KernelLaunch {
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
}
