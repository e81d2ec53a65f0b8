//! The traits that a plugin implements.

use std::ffi::CStr;

use crate::{DeviceAddr, Error, HostAddr, Image, Kernel, Launch, Result, Timestamp};

/// Every allocation starts at a multiple of this, as on GPUs.
pub const ALLOCATION_ALIGNMENT: usize = 256;

/// One driver and the devices that it sees.
pub trait Plugin: Send + Sync {
    /// The devices, known without starting any. Other methods take an index into this list.
    fn devices(&self) -> &[DeviceInfo];

    /// Whether `image` suits the device. This is cheap: it compiles and starts nothing.
    fn accepts(&self, device: usize, image: &Image<'_>) -> Result<()>;

    /// Whether `image` is the one to choose among several that the device accepts. This is cheap too.
    fn prefers(&self, _device: usize, _image: &Image<'_>) -> bool {
        false
    }

    /// Starts a device.
    fn open(&self, device: usize, options: &DeviceOptions) -> Result<Box<dyn Device>>;
}

/// What is known of a device before it starts.
#[derive(Clone, Debug, Default)]
pub struct DeviceInfo {
    /// The product name.
    pub name: String,
    /// The processor, such as `sm_90`.
    pub processor: String,
    /// Tells it from every other device of the machine.
    pub uid: String,
    /// Bytes of device memory.
    pub memory_bytes: u64,
    /// Ticks per second of the clock that device code reads.
    pub clock_hz: u64,
    /// Warps that can be resident at once.
    pub hardware_parallelism: u64,
    /// Whether work is finished when the [`Queue`] call that submits it returns.
    pub synchronous: bool,
    /// Whether kernels can use any host address, as `unified_shared_memory` requires.
    pub reaches_host_memory: bool,
    /// Further facts for people, as label and value.
    pub details: Vec<(String, String)>,
}

impl DeviceInfo {
    /// The size of the heap unless the user chooses one. Every resident thread may hold a few blocks,
    /// so it has 32 KiB for each warp, within 1/64 of the memory, and at least CUDA's own 8 MiB.
    pub fn default_heap_bytes(&self) -> u64 {
        self.hardware_parallelism.saturating_mul(32 << 10).min(self.memory_bytes / 64).max(8 << 20)
    }
}

/// Choices made before a device starts. `None` keeps the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceOptions {
    /// The number by which the program knows the device.
    pub number: usize,
    /// `LIBOMPTARGET_STACK_SIZE`: bytes of stack per thread.
    pub stack_bytes: Option<u64>,
    /// `LIBOMPTARGET_HEAP_SIZE`: bytes available to `malloc` in kernels, where the driver has one.
    pub heap_bytes: Option<u64>,
}

/// One of the sizes in [`DeviceOptions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// [`DeviceOptions::stack_bytes`].
    Stack,
    /// [`DeviceOptions::heap_bytes`].
    Heap,
}

impl Limit {
    /// The environment variable that sets it.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Stack => "LIBOMPTARGET_STACK_SIZE",
            Self::Heap => "LIBOMPTARGET_HEAP_SIZE",
        }
    }

    /// The error of a device that cannot change it.
    pub fn fixed(self) -> crate::Error {
        crate::Error::Unsupported(format!(
            "this device cannot change a limit once it is in use\nhelp: set {}",
            self.variable()
        ))
    }
}

/// Where an allocation lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// On the device.
    Device,
    /// In pinned host memory that kernels reach at the same address. It stays readable after a fault.
    Host,
    /// Wherever it is used; both sides reach it at the same address.
    Shared,
}

/// The driver's own handles, for OpenMP interop objects. Zero where there is none.
#[derive(Clone, Copy, Debug, Default)]
pub struct NativeHandles {
    /// The platform or driver.
    pub platform: usize,
    /// The device.
    pub device: usize,
    /// The context.
    pub context: usize,
}

/// A started device. Any thread may call it, with no set-up.
pub trait Device: Send + Sync {
    /// Loads `image`, compiling it if need be, and runs none of its code. Each load has its own
    /// globals, and does not borrow `image`.
    fn load(&self, image: &Image<'_>) -> Result<Box<dyn Module>>;

    /// Allocates `bytes`, which is not zero, at a multiple of [`ALLOCATION_ALIGNMENT`].
    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr>;

    /// Frees an allocation.
    ///
    /// # Safety
    /// 1. `address` came from [`Device::allocate`] with these `bytes` and `kind`, and is still live.
    /// 2. No unfinished work uses it.
    unsafe fn free(&self, address: DeviceAddr, bytes: usize, kind: MemoryKind) -> Result<()>;

    /// Changes a limit for the kernels that start from now on. No kernel is running.
    fn set_limit(&self, limit: Limit, _bytes: u64) -> Result<()> {
        Err(limit.fixed())
    }

    /// Makes a queue, independent of all others.
    fn create_queue(&self) -> Result<Box<dyn Queue>>;

    /// Page-locks host memory, and returns the address at which the device reaches it.
    ///
    /// # Safety
    /// The range overlaps none that is pinned, and stays mapped until [`Device::unpin`].
    unsafe fn pin(&self, host: HostAddr, bytes: usize) -> Result<DeviceAddr>;

    /// Undoes [`Device::pin`].
    ///
    /// # Safety
    /// `host` starts a pinned range that no unfinished work uses.
    unsafe fn unpin(&self, host: HostAddr) -> Result<()>;

    /// Reserves `bytes` of device addresses with no memory behind them, at `base` if that is free.
    fn reserve(&self, base: DeviceAddr, bytes: usize) -> Result<Box<dyn Reservation>>;

    /// Whether [`Queue::copy_from_peer`] works from device `peer` of the same plugin.
    fn reaches_peer(&self, _peer: usize) -> bool {
        false
    }

    /// The driver's handles for this device.
    fn native_handles(&self) -> NativeHandles {
        NativeHandles::default()
    }
}

/// A variable of a loaded image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Global {
    /// Where it is.
    pub address: DeviceAddr,
    /// Its size.
    pub bytes: usize,
}

/// An image loaded on one device.
pub trait Module: Send + Sync {
    /// The kernel called `name`, if there is one.
    fn kernel(&self, name: &CStr) -> Result<Option<Kernel>>;

    /// The variable called `name`, if there is one.
    fn global(&self, name: &CStr) -> Result<Option<Global>>;

    /// Runs the image's constructors, and waits for them.
    fn run_constructors(&self) -> Result<()>;

    /// Runs the image's destructors, and waits for them.
    fn run_destructors(&self) -> Result<()>;

    /// What a JIT made of the image, where another process could load that in its place.
    fn compiled_image(&self) -> Option<&[u8]> {
        None
    }
}

/// Work that runs in the order it was submitted. A failure may surface at any later call.
///
/// # Safety
/// Every `unsafe` method asks the same of its caller: the memory that it names is valid for that
/// use until the work has finished, and nothing else writes to it meanwhile. Sizes are not zero.
pub trait Queue: Send {
    /// Copies from the host.
    ///
    /// # Safety
    /// See the trait.
    unsafe fn copy_to_device(&mut self, to: DeviceAddr, from: HostAddr, bytes: usize)
    -> Result<()>;

    /// Copies to the host.
    ///
    /// # Safety
    /// See the trait.
    unsafe fn copy_to_host(&mut self, to: HostAddr, from: DeviceAddr, bytes: usize) -> Result<()>;

    /// Copies between two ranges of this device.
    ///
    /// # Safety
    /// See the trait.
    unsafe fn copy_within(&mut self, to: DeviceAddr, from: DeviceAddr, bytes: usize) -> Result<()>;

    /// Copies from another device of the same plugin, for which [`Device::reaches_peer`] holds.
    ///
    /// # Safety
    /// See the trait.
    unsafe fn copy_from_peer(
        &mut self,
        _to: DeviceAddr,
        peer: usize,
        _from: DeviceAddr,
        _bytes: usize,
    ) -> Result<()> {
        Err(Error::Unsupported(format!("this device cannot copy directly from device {peer}")))
    }

    /// Sets each byte of a range to `value`.
    ///
    /// # Safety
    /// See the trait.
    unsafe fn fill(&mut self, to: DeviceAddr, value: u8, bytes: usize) -> Result<()>;

    /// Starts a kernel. The arguments are copied before this returns.
    ///
    /// # Safety
    /// The kernel's module is on this device and outlives the work, and the arguments suit it.
    unsafe fn launch(&mut self, launch: &Launch<'_>) -> Result<()>;

    /// Marks the point after all work submitted so far.
    fn record(&mut self) -> Result<Box<dyn Event>>;

    /// Whether all work has finished, without waiting.
    fn is_idle(&mut self) -> Result<bool>;

    /// Waits until all work has finished.
    fn wait(&mut self) -> Result<()>;

    /// The driver's handle for this queue; zero if there is none.
    fn native_handle(&self) -> usize {
        0
    }
}

/// A point in a [`Queue`].
pub trait Event: Send + Sync {
    /// Waits until the queue has passed this point. Any thread may, while the queue is in use.
    fn wait(&self) -> Result<()>;

    /// Waits likewise, then tells when the device passed this point.
    fn time(&self) -> Result<Timestamp>;
}

/// On a synchronous device an event has happened as soon as it is recorded.
impl Event for Timestamp {
    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn time(&self) -> Result<Timestamp> {
        Ok(*self)
    }
}

/// A range of device addresses, backed by memory from its start as far as it is committed.
pub trait Reservation: Send + Sync {
    /// The first address.
    fn base(&self) -> DeviceAddr;

    /// Makes sure that at least the first `bytes`, no more than were reserved, are usable.
    fn commit(&mut self, bytes: usize) -> Result<()>;
}
