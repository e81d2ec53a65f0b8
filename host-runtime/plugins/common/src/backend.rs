//! What a GPU plugin supplies.

use std::sync::Arc;

use ferry_plugin::{
    DeviceAddr, Event, HostAddr, Image, Launch, Limit, MemoryKind, Module, NativeHandles,
    Reservation, Result,
};

use crate::Process;

/// Which way a copy between host and device goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the host.
    ToDevice,
    /// From the device.
    ToHost,
}

impl Direction {
    /// The two ends of a copy, as its destination and its source.
    pub fn to_and_from<T>(self, host: T, device: T) -> (T, T) {
        match self {
            Self::ToDevice => (device, host),
            Self::ToHost => (host, device),
        }
    }
}

/// The host's end of a copy.
#[derive(Clone, Copy, Debug)]
pub struct HostBuffer {
    /// Where it starts.
    pub address: HostAddr,
    /// Where the device reaches it, if it is known to be pinned. If not, the copy may block.
    pub pinned_at: Option<DeviceAddr>,
}

/// A started GPU. Methods mean what those of [`Device`](ferry_plugin::Device) do.
pub trait Backend: Send + Sync + Sized + 'static {
    /// The driver's ordered queue.
    type Stream: Stream;

    /// The process in which its driver was started.
    fn process(&self) -> &Process;

    /// Loads an image. The module takes its kernels' handles from a
    /// [`KernelTable`](crate::KernelTable) of [`Stream::Kernel`].
    fn load(self: &Arc<Self>, image: &Image<'_>) -> Result<Box<dyn Module>>;

    /// As [`Device::set_limit`](ferry_plugin::Device::set_limit).
    fn set_limit(&self, limit: Limit, _bytes: u64) -> Result<()> {
        Err(limit.fixed())
    }

    /// Allocates memory.
    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr>;

    /// Frees memory.
    ///
    /// # Safety
    /// `address` is a live allocation of this `kind` that no unfinished work uses.
    unsafe fn free(&self, address: DeviceAddr, kind: MemoryKind) -> Result<()>;

    /// Makes a stream.
    fn create_stream(self: &Arc<Self>) -> Result<Self::Stream>;

    /// Whether a copy of this size, to or from pageable memory, is best made through a pinned buffer.
    fn stages(&self, direction: Direction, bytes: usize) -> bool;

    /// Page-locks host memory.
    ///
    /// # Safety
    /// The range overlaps none that is pinned, and stays mapped until [`Backend::unpin`].
    unsafe fn pin(&self, host: HostAddr, bytes: usize) -> Result<DeviceAddr>;

    /// Undoes [`Backend::pin`].
    ///
    /// # Safety
    /// `host` starts a pinned range that no unfinished work uses.
    unsafe fn unpin(&self, host: HostAddr) -> Result<()>;

    /// Reserves device addresses.
    fn reserve(&self, base: DeviceAddr, bytes: usize) -> Result<Box<dyn Reservation>>;

    /// Whether [`Stream::copy_from_device`] can read from device `peer`.
    fn reaches_peer(&self, peer: usize) -> bool;

    /// The driver's handles.
    fn native_handles(&self) -> NativeHandles;
}

/// Work that runs in order. Methods mean, and ask, what those of [`Queue`](ferry_plugin::Queue) do.
pub trait Stream: Send + 'static {
    /// What the plugin knows of a kernel.
    type Kernel;

    /// Copies between host and device. Pageable memory that is refused as
    /// [`Unsupported`](ferry_plugin::Error::Unsupported) is then copied through pinned buffers.
    ///
    /// # Safety
    /// Both ranges are valid until the work has finished.
    unsafe fn transfer(
        &mut self,
        direction: Direction,
        host: HostBuffer,
        device: DeviceAddr,
        bytes: usize,
    ) -> Result<()>;

    /// Copies from device `peer`, or from this one if there is none.
    ///
    /// # Safety
    /// Both ranges are valid until the work has finished.
    unsafe fn copy_from_device(
        &mut self,
        to: DeviceAddr,
        peer: Option<usize>,
        from: DeviceAddr,
        bytes: usize,
    ) -> Result<()>;

    /// Sets each byte of a range to `value`.
    ///
    /// # Safety
    /// The range is valid until the work has finished.
    unsafe fn fill(&mut self, to: DeviceAddr, value: u8, bytes: usize) -> Result<()>;

    /// Starts `kernel`, which stands in for the handle in `launch`.
    ///
    /// # Safety
    /// The kernel's module is on this device and outlives the work, and the arguments suit it.
    unsafe fn launch(&mut self, kernel: &Self::Kernel, launch: &Launch<'_>) -> Result<()>;

    /// Marks the point after all work submitted so far.
    fn record(&mut self) -> Result<Box<dyn Event>>;

    /// Whether [`Stream::wait`] would return at once.
    fn is_idle(&mut self) -> Result<bool>;

    /// Waits until all work has finished.
    fn wait(&mut self) -> Result<()>;

    /// The driver's handle, or zero.
    fn native_handle(&self) -> usize;
}
