//! Allocating memory, and telling what a pointer points to.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Mutex;

use ferry_core::{Device, Lease};
use ferry_os::lock;
use ferry_runtime::mapping::Variable;
use ferry_runtime::plugin::{DeviceAddr, HostAddr, HostRange, MemoryKind};

use super::properties::PITCH_ALIGNMENT;
use super::streams::{self, GpuStream};
use super::{Call, Out, Outcome, Status, devices, int, libraries, require, size};

/// An address of the host or of any device, which share one address space.
pub type Pointer = HostAddr;

/// Memory that a device can reach.
#[derive(Clone, Copy)]
pub struct Block {
    pub device: &'static Device,
    pub range: HostRange,
    pub kind: MemoryKind,
    /// For host memory that the program has registered, the address by which kernels know it.
    registered_at: Option<DeviceAddr>,
    flags: u32,
}

/// A `cudaPitchedPtr` or `hipPitchedPtr`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pitched {
    pub start: Pointer,
    pub pitch: usize,
    pub width: usize,
    pub height: usize,
}

/// A `cudaExtent` or `hipExtent`: bytes of a row, rows of a slice, and slices.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extent(pub [usize; 3]);

/// What the calls here have allocated or registered.
static BLOCKS: Mutex<BTreeMap<Pointer, Block>> = Mutex::new(BTreeMap::new());

impl Block {
    fn new(device: &'static Device, start: DeviceAddr, bytes: usize, kind: MemoryKind) -> Self {
        let range = HostRange::new(start.on_host(), bytes);
        Self { device, range, kind, registered_at: None, flags: 0 }
    }

    /// The block of these calls or of `omp_target_alloc` that holds `pointer`.
    pub fn allocated(pointer: Pointer) -> Option<Self> {
        let own = lock(&BLOCKS).range(..=pointer).next_back().map(|it| *it.1);
        own.filter(|it| pointer < it.range.end).or_else(|| {
            Device::all().find_map(|device| {
                let block = device.block_holding(DeviceAddr::shared(pointer))?;
                Some(Self::new(device, block.address, block.bytes, block.kind))
            })
        })
    }

    /// The same, or else the variable or OpenMP's mapping that holds it, which take longer to find.
    pub fn holding(pointer: Pointer) -> Option<Self> {
        let address = DeviceAddr::shared(pointer);
        let on = |device: &'static Device| {
            let mapping = || {
                let table = ferry_runtime::Device::of(device).table();
                let mut all = table.describe_all(|it| (it.device, it.host.bytes())).into_iter();
                all.find(|&(start, bytes)| (start..start + bytes).contains(&address))
            };
            let variable = libraries::variable_holding(device, address);
            let (start, bytes) = variable.map(|it| (it.address, it.bytes)).or_else(mapping)?;
            Some(Self::new(device, start, bytes, MemoryKind::Device))
        };
        Self::allocated(pointer).or_else(|| Device::all().find_map(on))
    }

    pub fn on_device(&self, pointer: Pointer) -> DeviceAddr {
        self.registered_at
            .map_or(DeviceAddr::shared(pointer), |it| it + (pointer - self.range.begin))
    }

    /// # Safety
    /// No unfinished work uses it.
    unsafe fn release(self) -> Outcome {
        lock(&BLOCKS).remove(&self.range.begin);
        if self.registered_at.is_some() {
            // SAFETY: the same contract.
            return Ok(unsafe { self.device.unpin(self.range.begin) }?);
        }
        // SAFETY: the same contract.
        Ok(unsafe { self.device.free(DeviceAddr::shared(self.range.begin)) }?)
    }
}

fn allocate(call: Call, bytes: usize, kind: MemoryKind, flags: u32) -> Outcome<Pointer> {
    let device = devices::current(call)?;
    if bytes == 0 {
        return Ok(Pointer::NULL);
    }
    require(
        kind != MemoryKind::Device || bytes as u64 <= device.info().memory_bytes,
        Status::OUT_OF_MEMORY,
    )?;
    let mut stream = Lease::take(device)?;
    stream.context.api = Some(call.api());
    let start = stream.allocate_explicit(bytes, kind, Variable::UNKNOWN);
    stream.context.api = None;
    drop(stream);
    let block = Block { flags, ..Block::new(device, start?, bytes, kind) };
    lock(&BLOCKS).insert(block.range.begin, block);
    Ok(block.range.begin)
}

/// `wait` is for the work of the block's device.
fn free(
    call: Call,
    pointer: Pointer,
    is_pinned: bool,
    wait: fn(&'static Device) -> Outcome,
) -> Outcome {
    let current = devices::current(call)?;
    if pointer.is_null() {
        return Ok(());
    }
    let Some(block) = Block::allocated(pointer).filter(|it| it.range.begin == pointer) else {
        // SAFETY: no block starts there, so the core only explains the mistake.
        return Ok(unsafe { current.free(DeviceAddr::shared(pointer)) }?);
    };
    // HIP's own `hipFree` takes pinned memory too.
    let is_right = (block.kind == MemoryKind::Host) == is_pinned || call.is_hip() && !is_pinned;
    if block.registered_at.is_some() || !is_right {
        let routine = match (block.kind, block.registered_at, call.is_hip()) {
            (_, Some(_), _) => "HostUnregister",
            (MemoryKind::Host, ..) => "FreeHost",
            _ => "Free",
        };
        let help = format!("release it with `{}{routine}`", call.api().prefix());
        return Err(call.misuse(current, "is given another kind of memory", &help));
    }
    wait(block.device)?;
    // SAFETY: the device is idle.
    unsafe { block.release() }
}

/// # Safety
/// The device is idle.
pub unsafe fn free_all(device: &Device) -> Outcome {
    let own =
        Vec::from_iter(lock(&BLOCKS).values().copied().filter(|it| ptr::eq(it.device, device)));
    // SAFETY: the same contract.
    own.into_iter().try_for_each(|it| unsafe { it.release() })
}

fn pinned(call: Call, pointer: Pointer) -> Outcome<Block> {
    devices::current(call)?;
    Block::allocated(pointer).filter(|it| it.kind == MemoryKind::Host).ok_or(Status::INVALID_VALUE)
}

/// Advice about where managed memory should lie changes no result, so only its arguments are checked.
fn advise(call: Call, pointer: Pointer, bytes: usize, ordinal: c_int) -> Outcome {
    const HOST: c_int = -1;
    devices::current(call)?;
    (ordinal != HOST).then(|| devices::numbered(call, ordinal)).transpose()?;
    let block = Block::allocated(pointer).filter(|it| it.kind == MemoryKind::Shared);
    require(block.is_some_and(|it| bytes <= it.range.end - pointer), Status::INVALID_VALUE)
}

calls! {
    [cudaMalloc hipMalloc]
    fn malloc(call, pointer: Out<Pointer>, bytes: usize) {
        pointer.required().and_then(|()| pointer.set(allocate(call, bytes, MemoryKind::Device, 0)?))
    }

    [cudaMallocAsync cudaMallocAsync_ptsz hipMallocAsync]
    fn malloc_async(call, pointer: Out<Pointer>, bytes: usize, stream: streams::Handle) {
        GpuStream::of(call, stream).and_then(|_| malloc(call, pointer, bytes))
    }

    [cudaMallocManaged hipMallocManaged]
    fn malloc_managed(call, pointer: Out<Pointer>, bytes: usize, flags: u32) {
        pointer.required().and(require(matches!(flags, 1 | 2), Status::INVALID_VALUE))?;
        pointer.set(allocate(call, bytes, MemoryKind::Shared, flags)?)
    }

    [cudaMallocHost hipMallocHost]
    fn malloc_host(call, pointer: Out<Pointer>, bytes: usize) {
        host_alloc(call, pointer, bytes, 0)
    }

    [cudaHostAlloc hipHostAlloc hipHostMalloc]
    fn host_alloc(call, pointer: Out<Pointer>, bytes: usize, flags: u32) {
        let known = if call.is_hip() { 0xe000_0007 } else { 0x7 };
        pointer.required().and(require(flags & !known == 0, Status::INVALID_VALUE))?;
        pointer.set(allocate(call, bytes, MemoryKind::Host, flags)?)
    }

    [cudaMallocPitch hipMallocPitch]
    fn malloc_pitch(call, pointer: Out<Pointer>, pitch: Out<usize>, width: usize, height: usize) {
        let padded = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Status::OUT_OF_MEMORY)?;
        pitch.set(padded)?;
        malloc(call, pointer, padded.saturating_mul(height))
    }

    [cudaMalloc3D hipMalloc3D]
    fn malloc_3d(call, pitched: Out<Pitched>, extent: Extent) {
        let Extent([width, height, depth]) = extent;
        let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Status::OUT_OF_MEMORY)?;
        pitched.required()?;
        let start = allocate(call, pitch.saturating_mul(height).saturating_mul(depth), MemoryKind::Device, 0)?;
        pitched.set(Pitched { start, pitch, width, height })
    }

    [cudaFree hipFree]
    fn free_device(call, pointer: Pointer) {
        free(call, pointer, false, streams::synchronize_device)
    }

    [cudaFreeAsync cudaFreeAsync_ptsz hipFreeAsync]
    fn free_async(call, pointer: Pointer, stream: streams::Handle) {
        GpuStream::of(call, stream).and_then(|_| free(call, pointer, false, streams::drain))
    }

    [cudaFreeHost hipFreeHost hipHostFree]
    fn free_host(call, pointer: Pointer) {
        free(call, pointer, true, streams::synchronize_device)
    }

    [cudaHostRegister hipHostRegister]
    fn host_register(call, pointer: Pointer, bytes: usize, flags: u32) {
        let device = devices::current(call)?;
        require(!pointer.is_null() && bytes != 0 && flags <= 0xf, Status::INVALID_VALUE)?;
        let range = HostRange::new(pointer, bytes);
        let before_end = lock(&BLOCKS).range(..range.end).next_back().map(|it| it.1.range);
        require(before_end.is_none_or(|it| it.end <= pointer), Status::ALREADY_REGISTERED)?;
        // SAFETY: the program keeps the memory until it has unregistered it.
        let registered_at = Some(unsafe { device.pin(range) }?);
        lock(&BLOCKS).insert(pointer, Block { device, range, kind: MemoryKind::Host, registered_at, flags });
        Ok(())
    }

    [cudaHostUnregister hipHostUnregister]
    fn host_unregister(call, pointer: Pointer) {
        devices::current(call)?;
        let block = lock(&BLOCKS).get(&pointer).copied().filter(|it| it.registered_at.is_some());
        let block = block.ok_or(Status::NOT_REGISTERED)?;
        streams::synchronize_device(block.device)?;
        // SAFETY: the device is idle.
        unsafe { block.release() }
    }

    [cudaHostGetDevicePointer hipHostGetDevicePointer]
    fn host_get_device_pointer(call, address: Out<DeviceAddr>, pointer: Pointer, flags: u32) {
        require(flags == 0, Status::INVALID_VALUE)?;
        address.set(pinned(call, pointer)?.on_device(pointer))
    }

    [cudaHostGetFlags hipHostGetFlags]
    fn host_get_flags(call, flags: Out<u32>, pointer: Pointer) {
        flags.set(pinned(call, pointer)?.flags)
    }

    [cudaMemPrefetchAsync cudaMemPrefetchAsync_ptsz hipMemPrefetchAsync]
    fn mem_prefetch_async(call, pointer: Pointer, bytes: usize, ordinal: c_int, stream: streams::Handle) {
        GpuStream::of(call, stream).and_then(|_| advise(call, pointer, bytes, ordinal))
    }

    [cudaMemAdvise hipMemAdvise]
    fn mem_advise(call, pointer: Pointer, bytes: usize, _advice: c_int, ordinal: c_int) {
        advise(call, pointer, bytes, ordinal)
    }

    /// Only what these calls have allocated counts as taken.
    [cudaMemGetInfo hipMemGetInfo]
    fn mem_get_info(call, free: Out<u64>, total: Out<u64>) {
        let device = devices::current(call)?;
        let is_there = |it: &&Block| ptr::eq(it.device, device) && it.kind == MemoryKind::Device;
        let taken: usize = lock(&BLOCKS).values().filter(is_there).map(|it| it.range.bytes()).sum();
        let all = device.info().memory_bytes;
        free.set(all.saturating_sub(taken as u64)).and(total.set(all))
    }

    [cudaPointerGetAttributes hipPointerGetAttributes]
    fn pointer_get_attributes(call, attributes: Out<c_void>, pointer: Pointer) {
        const NO_DEVICE: c_int = -2;
        devices::current(call)?;
        let Some(block) = Block::holding(pointer) else {
            require(!call.is_hip(), Status::INVALID_VALUE)?;
            return attributes.set_fields(24, [(4, NO_DEVICE.to_ne_bytes().into()), size(16, pointer.0 as u64)]);
        };
        let (cuda_kind, hip_kind, on_host) = match block.kind {
            MemoryKind::Host => (1, 0, pointer.0),
            MemoryKind::Device => (2, 1, 0),
            MemoryKind::Shared => (3, 1, pointer.0),
        };
        let ordinal = devices::ordinal(call, block.device)? as u64;
        let common = [int(4, ordinal), size(8, block.on_device(pointer).0), size(16, on_host as u64)];
        let of_hip = [int(0, hip_kind), int(24, (block.kind == MemoryKind::Shared).into()), (28, block.flags.to_ne_bytes().into())];
        match call.is_hip() {
            true => attributes.set_fields(32, common.into_iter().chain(of_hip)),
            false => attributes.set_fields(24, common.into_iter().chain([int(0, cuda_kind)])),
        }
    }
}
