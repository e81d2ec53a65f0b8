//! What tools are told.

use std::sync::Arc;

use ferry_device_services::TraceSpan;
use ferry_plugin::{DeviceAddr, Grid, HostAddr, LaunchId, Timestamp};
use ferry_symbols::{CallStack, SourceLocation};

use crate::{Allocation, Device, FreeError, Kernel, LoadedImage, Transfer};

/// Where an event happens.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Context {
    /// The device.
    pub device: &'static Device,
    /// The number of the device's stream, from 0. Work on one stream never overlaps.
    pub stream: Option<u32>,
    /// What in the program has asked for the work, if its language says.
    pub origin: Option<Origin>,
    /// The interface that the program has called, if that has streams. The host then goes on before
    /// the work has finished, as far as the program knows, until an [`Event::Follows`] says otherwise.
    pub api: Option<StreamApi>,
}

/// A runtime interface whose calls put work on streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "these are their names")]
pub enum StreamApi {
    Cuda,
    Hip,
}

impl StreamApi {
    /// What the names of its functions start with.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
        }
    }
}

/// Something that work can be ordered after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Timeline {
    /// The program's own threads.
    Host,
    /// All streams of the device with this number.
    Device(usize),
    /// A device's number, and that of one of its streams.
    Stream(usize, u32),
    /// The program's event with this handle. It stands only for what it followed last.
    Event(usize),
}

/// A call that breaks a rule of its interface.
#[derive(Clone, Debug)]
pub struct Misuse {
    /// What is wrong.
    pub message: String,
    /// The remedy.
    pub help: String,
    /// Where the call was made.
    pub calls: CallStack,
}

impl Context {
    pub(crate) fn of(device: &'static Device) -> Self {
        Self { device, stream: None, origin: None, api: None }
    }

    /// The origin's place, if there is one and the compiler gave it.
    #[inline]
    pub fn location(&self) -> &'static SourceLocation {
        self.origin.map_or(SourceLocation::UNKNOWN, |origin| origin.location)
    }
}

/// A statement of the program that asks for work.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// Where it is.
    pub location: &'static SourceLocation,
    /// What kind of statement it is, in a code of its language's own.
    pub tag: u8,
}

/// Something that happened on a device. It is told on the thread that caused it.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The device got its number. It has not started.
    DeviceAdded,
    /// The device has started.
    DeviceStarted,
    /// The process is ending, and the device had started.
    DeviceStopped,
    /// An image is loaded and its language has set it up. Its constructors come next.
    ImageLoaded(&'a LoadedImage),
    /// The library of an image is gone.
    ImageUnloaded(&'a LoadedImage),
    /// An operation is about to be submitted.
    Submitting(OperationId, &'a Operation),
    /// It has been submitted, or has failed. An allocation now has its address.
    Submitted(OperationId, &'a Operation),
    /// It has finished, and any data is in place. Sent only after
    /// [`time_operations`](crate::time_operations), on the thread that waits for it.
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
    /// The device runtime's traced calls, in the kernel that has just finished on this stream.
    DeviceTrace(&'a [TraceSpan]),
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
    /// The program has broken a rule.
    Misuse(&'a Misuse),
}

/// Tells an operation from all others of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OperationId(pub u64);

/// One piece of work for a device.
#[derive(Clone)]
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
    /// Each byte of a range is set to one value.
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

/// What the program says about a launch's grid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GridRequest {
    /// Teams along x, y and z; 0 leaves the choice to the runtime.
    pub teams: [u32; 3],
    /// Threads per team, likewise.
    pub threads: [u32; 3],
    /// Iterations of the distributed loop; 0 if unknown.
    pub trip_count: u64,
    /// Whether to launch just that, or fail. A bare kernel always does.
    pub exact: bool,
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
