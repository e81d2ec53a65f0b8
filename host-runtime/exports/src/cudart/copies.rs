//! Copying and setting memory. Every form is a box of rows, on a stream.

use std::ffi::c_int;
use std::ptr;

use ferry_core::{Address, Stream, copy_runs};
use ferry_runtime::plugin::{DeviceAddr, HostAddr, MemoryKind};

use super::memory::{Block, Extent, Pitched, Pointer};
use super::properties::MOST_PITCH;
use super::streams::{self, GpuStream};
use super::{Call, Outcome, Status, devices, libraries, require};

/// A `cudaMemcpyKind` or `hipMemcpyKind`. Below 4, bit 0 says that the destination is on a device, and
/// bit 1 that the source is.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
struct Direction(u32);

impl Direction {
    const TO_DEVICE: Self = Self(1);
    const TO_HOST: Self = Self(2);
    const WITHIN: Self = Self(3);
    const ANY: Self = Self(4);
    const NAMES: [&str; 4] = ["HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice"];
}

/// The stream of an `Async` call, or `None` for one without.
type Async = Option<streams::Handle>;

/// A `cudaMemcpy3DParms` or `hipMemcpy3DParms`.
#[repr(C)]
struct BoxCopy {
    from: BoxSide,
    to: BoxSide,
    extent: Extent,
    direction: Direction,
}

#[repr(C)]
struct BoxSide {
    array: Pointer,
    position: [usize; 3],
    memory: Pitched,
}

/// One side of a copy.
#[derive(Clone, Copy)]
struct Side {
    start: Pointer,
    /// The bytes from one row to the next, and from one slice to the next.
    strides: [usize; 2],
}

impl Side {
    fn rows(start: Pointer, pitch: usize) -> Self {
        Self { start, strides: [pitch, 0] }
    }

    fn of(memory: Pitched, [x, y, z]: [usize; 3]) -> Self {
        let strides = [memory.pitch, memory.pitch.saturating_mul(memory.height)];
        let offset = x
            .saturating_add(y.saturating_mul(strides[0]))
            .saturating_add(z.saturating_mul(strides[1]));
        Self { start: HostAddr(memory.start.0.saturating_add(offset)), strides }
    }

    /// From its first byte to its last.
    fn span(self, Extent([width, height, depth]): Extent) -> usize {
        let [rows, slices] = [(height, 0), (depth, 1)]
            .map(|(count, it)| (count - 1).saturating_mul(self.strides[it]));
        width.saturating_add(rows).saturating_add(slices)
    }

    /// The block that it lies in. `role` names it in a message.
    fn block(
        self,
        call: Call,
        extent: Extent,
        is_claimed: bool,
        role: &str,
    ) -> Outcome<Option<Block>> {
        require(!self.start.is_null(), Status::INVALID_VALUE)?;
        let block =
            if is_claimed { Block::holding(self.start) } else { Block::allocated(self.start) };
        let Some(block) = block else { return Ok(None) };
        let (wanted, left) = (self.span(extent), block.range.end - self.start);
        if wanted > left {
            let what = format!("needs {wanted} bytes of its {role}, which has only {left}");
            return Err(call.misuse(
                block.device,
                &what,
                "correct the size, or allocate more; sizes are in bytes",
            ));
        }
        Ok(Some(block))
    }

    fn address(self, block: Option<Block>) -> Address {
        match block.filter(|it| it.kind != MemoryKind::Host) {
            Some(block) => Address::Device(block.device, DeviceAddr::shared(self.start)),
            None => Address::Host(self.start),
        }
    }
}

/// The bytes of each run, and its offsets on both sides. Adjacent rows make one run.
fn runs(sides: [Side; 2], extent: Extent) -> (usize, impl Iterator<Item = [usize; 2]>) {
    let Extent([mut bytes, mut height, mut depth]) = extent;
    if sides.iter().all(|it| it.strides[0] == bytes) {
        (bytes, height) = (bytes * height, 1);
        if sides.iter().all(|it| it.strides[1] == bytes) {
            (bytes, depth) = (bytes * depth, 1);
        }
    }
    let offsets = move |run: usize| {
        sides.map(|it| run % height * it.strides[0] + run / height * it.strides[1])
    };
    (bytes, (0..height * depth).map(offsets))
}

fn check_pitch(side: Side, Extent([width, height, depth]): Extent) -> Outcome {
    require(
        [height, depth] == [1; 2] || (width..=MOST_PITCH).contains(&side.strides[0]),
        Status::INVALID_PITCH,
    )
}

/// Refuses a `direction` that takes host memory for a device's. The reverse works, and is only reported.
fn check_direction(call: Call, direction: Direction, blocks: [Option<Block>; 2]) -> Outcome {
    if direction == Direction::ANY {
        return Ok(());
    }
    let is_claimed = |side: usize| direction.0 >> side & 1 == 1;
    let is_wrong = |side: usize| match blocks[side] {
        Some(block) => block.kind == MemoryKind::Device && !is_claimed(side),
        None => is_claimed(side),
    };
    let Some(side) = (0..2).find(|&it| is_wrong(it)) else { return Ok(()) };
    let actual = (0..2).map(|it| usize::from(is_claimed(it) != is_wrong(it)) << it).sum::<usize>();
    let name = |index: usize| format!("`{}Memcpy{}`", call.api().prefix(), Direction::NAMES[index]);
    let memory = if is_claimed(side) { "not allocated on a device" } else { "device memory" };
    let what = format!(
        "is told {}, but its {} is {memory}",
        name(direction.0 as usize),
        ["destination", "source"][side]
    );
    let help = match actual {
        0 => "pass memory that is allocated on a device, and not yet freed".to_owned(),
        _ => format!("pass {}, or swap the pointers; the destination comes first", name(actual)),
    };
    let status = call.misuse(devices::current(call)?, &what, &help);
    require(!(0..2).any(|it| is_wrong(it) && is_claimed(it)), status)
}

fn copy(
    call: Call,
    sides: [Side; 2],
    extent: Extent,
    direction: Direction,
    stream: Async,
) -> Outcome {
    let (is_async, stream) =
        (stream.is_some(), GpuStream::of(call, stream.unwrap_or(streams::Handle::DEFAULT))?);
    require(direction.0 <= Direction::ANY.0, Status::INVALID_DIRECTION)?;
    if extent.0.contains(&0) {
        return Ok(());
    }
    sides.into_iter().try_for_each(|it| check_pitch(it, extent))?;
    let block = |side: usize, role| {
        sides[side].block(
            call,
            extent,
            direction == Direction::ANY || direction.0 >> side & 1 == 1,
            role,
        )
    };
    let blocks = [block(0, "destination")?, block(1, "source")?];
    check_direction(call, direction, blocks)?;
    let [to, from] = [0, 1].map(|it| sides[it].address(blocks[it]));
    let (bytes, mut runs) = runs(sides, extent);
    let is_here =
        |it: Address| !matches!(it, Address::Device(device, _) if !ptr::eq(device, stream.device));
    let host_sides = [to, from].iter().filter(|it| matches!(it, Address::Host(_))).count();
    if host_sides == 2 || !is_here(to) || !is_here(from) {
        stream.synchronize(call)?;
        for block in blocks.into_iter().flatten().filter(|it| !ptr::eq(it.device, stream.device)) {
            streams::synchronize_device(block.device)?;
        }
        // SAFETY: each run lies in its block, and the program vouches for memory that is in none.
        return Ok(unsafe { copy_runs(to, from, bytes, &mut runs) }?);
    }
    let copy_all = |it: &mut Stream| {
        // SAFETY: as above. The stream waits below, unless all the memory is a block's.
        runs.try_for_each(|[a, b]| unsafe { it.copy(to.offset(a), from.offset(b), bytes) })
    };
    stream.submit(call, copy_all)?;
    let is_within = blocks.iter().all(|it| it.is_some_and(|it| it.kind == MemoryKind::Device));
    match blocks {
        [None, _] => stream.synchronize(call),
        _ if !is_async && !is_within => stream.synchronize(call),
        // The program may reuse pageable memory at once.
        [_, None] => stream.wait(),
        _ => Ok(()),
    }
}

fn copy_bytes(
    call: Call,
    ends: [Pointer; 2],
    bytes: usize,
    direction: Direction,
    stream: Async,
) -> Outcome {
    copy(call, ends.map(|it| Side::rows(it, bytes)), Extent([bytes, 1, 1]), direction, stream)
}

/// `side` is 0 for a copy to the variable, and 1 for one from it.
fn copy_symbol(
    call: Call,
    mut ends: [Pointer; 2],
    side: usize,
    [bytes, offset]: [usize; 2],
    direction: Direction,
    stream: Async,
) -> Outcome {
    let variable = libraries::variable(call, ends[side])?;
    require(
        direction == Direction::ANY || direction.0 >> side & 1 == 1,
        Status::INVALID_DIRECTION,
    )?;
    if offset.saturating_add(bytes) > variable.bytes {
        let what = format!(
            "needs {} bytes of a variable that has only {}",
            offset.saturating_add(bytes),
            variable.bytes
        );
        return Err(call.misuse(
            devices::current(call)?,
            &what,
            "correct the size or the offset, which are in bytes",
        ));
    }
    ends[side] = (variable.address + offset).on_host();
    copy_bytes(call, ends, bytes, direction, stream)
}

fn copy_box(call: Call, parameters: Option<&BoxCopy>, stream: Async) -> Outcome {
    let BoxCopy { from, to, extent, direction } = parameters.ok_or(Status::INVALID_VALUE)?;
    require(from.array.is_null() && to.array.is_null(), Status::INVALID_VALUE)?;
    copy(call, [to, from].map(|it| Side::of(it.memory, it.position)), *extent, *direction, stream)
}

fn set(call: Call, side: Side, value: c_int, extent: Extent, stream: Async) -> Outcome {
    let (is_async, stream) =
        (stream.is_some(), GpuStream::of(call, stream.unwrap_or(streams::Handle::DEFAULT))?);
    if extent.0.contains(&0) {
        return Ok(());
    }
    check_pitch(side, extent).map_err(|_| Status::INVALID_VALUE)?;
    let Some(block) = side.block(call, extent, true, "destination")? else {
        let help = "pass memory that is allocated on a device, and not yet freed; `memset` is for the host's";
        return Err(call.misuse(stream.device, "is given memory that no device can reach", help));
    };
    let ((bytes, mut runs), start) = (runs([side; 2], extent), block.on_device(side.start));
    stream.submit(call, |it| {
        // SAFETY: each run lies in the block.
        runs.try_for_each(|[at, _]| unsafe { it.fill(start + at, value as u8, bytes) })
    })?;
    if !is_async && block.kind != MemoryKind::Device { stream.synchronize(call) } else { Ok(()) }
}

calls! {
    [cudaMemcpy cudaMemcpy_ptds hipMemcpy]
    fn memcpy(call, to: Pointer, from: Pointer, bytes: usize, direction: Direction) {
        copy_bytes(call, [to, from], bytes, direction, None)
    }

    [cudaMemcpyAsync cudaMemcpyAsync_ptsz hipMemcpyAsync]
    fn memcpy_async(call, to: Pointer, from: Pointer, bytes: usize, direction: Direction, stream: streams::Handle) {
        copy_bytes(call, [to, from], bytes, direction, Some(stream))
    }

    [hipMemcpyWithStream]
    fn memcpy_with_stream(call, to: Pointer, from: Pointer, bytes: usize, direction: Direction, stream: streams::Handle) {
        memcpy_async(call, to, from, bytes, direction, stream)?;
        GpuStream::of(call, stream)?.synchronize(call)
    }

    [hipMemcpyHtoD]
    fn memcpy_to_device(call, to: Pointer, from: Pointer, bytes: usize) {
        memcpy(call, to, from, bytes, Direction::TO_DEVICE)
    }

    [hipMemcpyDtoH]
    fn memcpy_to_host(call, to: Pointer, from: Pointer, bytes: usize) {
        memcpy(call, to, from, bytes, Direction::TO_HOST)
    }

    [hipMemcpyDtoD]
    fn memcpy_within(call, to: Pointer, from: Pointer, bytes: usize) {
        memcpy(call, to, from, bytes, Direction::WITHIN)
    }

    [cudaMemcpyPeer hipMemcpyPeer]
    fn memcpy_peer(call, to: Pointer, to_device: c_int, from: Pointer, from_device: c_int, bytes: usize) {
        memcpy_peer_async(call, to, to_device, from, from_device, bytes, streams::Handle::DEFAULT)
    }

    [cudaMemcpyPeerAsync hipMemcpyPeerAsync]
    fn memcpy_peer_async(call, to: Pointer, to_device: c_int, from: Pointer, from_device: c_int, bytes: usize, stream: streams::Handle) {
        devices::numbered(call, to_device).and(devices::numbered(call, from_device))?;
        memcpy_async(call, to, from, bytes, Direction::WITHIN, stream)
    }

    [cudaMemcpy2D cudaMemcpy2D_ptds hipMemcpy2D]
    fn memcpy_2d(call, to: Pointer, to_pitch: usize, from: Pointer, from_pitch: usize, width: usize, height: usize, direction: Direction) {
        let sides = [Side::rows(to, to_pitch), Side::rows(from, from_pitch)];
        copy(call, sides, Extent([width, height, 1]), direction, None)
    }

    [cudaMemcpy2DAsync cudaMemcpy2DAsync_ptsz hipMemcpy2DAsync]
    fn memcpy_2d_async(call, to: Pointer, to_pitch: usize, from: Pointer, from_pitch: usize, width: usize, height: usize, direction: Direction, stream: streams::Handle) {
        let sides = [Side::rows(to, to_pitch), Side::rows(from, from_pitch)];
        copy(call, sides, Extent([width, height, 1]), direction, Some(stream))
    }

    [cudaMemcpy3D cudaMemcpy3D_ptds hipMemcpy3D]
    fn memcpy_3d(call, parameters: Option<&BoxCopy>) {
        copy_box(call, parameters, None)
    }

    [cudaMemcpy3DAsync cudaMemcpy3DAsync_ptsz hipMemcpy3DAsync]
    fn memcpy_3d_async(call, parameters: Option<&BoxCopy>, stream: streams::Handle) {
        copy_box(call, parameters, Some(stream))
    }

    [cudaMemcpyToSymbol cudaMemcpyToSymbol_ptds hipMemcpyToSymbol]
    fn memcpy_to_symbol(call, symbol: Pointer, from: Pointer, bytes: usize, offset: usize, direction: Direction) {
        copy_symbol(call, [symbol, from], 0, [bytes, offset], direction, None)
    }

    [cudaMemcpyToSymbolAsync cudaMemcpyToSymbolAsync_ptsz hipMemcpyToSymbolAsync]
    fn memcpy_to_symbol_async(call, symbol: Pointer, from: Pointer, bytes: usize, offset: usize, direction: Direction, stream: streams::Handle) {
        copy_symbol(call, [symbol, from], 0, [bytes, offset], direction, Some(stream))
    }

    [cudaMemcpyFromSymbol cudaMemcpyFromSymbol_ptds hipMemcpyFromSymbol]
    fn memcpy_from_symbol(call, to: Pointer, symbol: Pointer, bytes: usize, offset: usize, direction: Direction) {
        copy_symbol(call, [to, symbol], 1, [bytes, offset], direction, None)
    }

    [cudaMemcpyFromSymbolAsync cudaMemcpyFromSymbolAsync_ptsz hipMemcpyFromSymbolAsync]
    fn memcpy_from_symbol_async(call, to: Pointer, symbol: Pointer, bytes: usize, offset: usize, direction: Direction, stream: streams::Handle) {
        copy_symbol(call, [to, symbol], 1, [bytes, offset], direction, Some(stream))
    }

    [cudaMemset cudaMemset_ptds hipMemset]
    fn memset(call, to: Pointer, value: c_int, bytes: usize) {
        memset_2d(call, to, bytes, value, bytes, 1)
    }

    [cudaMemsetAsync cudaMemsetAsync_ptsz hipMemsetAsync]
    fn memset_async(call, to: Pointer, value: c_int, bytes: usize, stream: streams::Handle) {
        memset_2d_async(call, to, bytes, value, bytes, 1, stream)
    }

    [cudaMemset2D cudaMemset2D_ptds hipMemset2D]
    fn memset_2d(call, to: Pointer, pitch: usize, value: c_int, width: usize, height: usize) {
        set(call, Side::rows(to, pitch), value, Extent([width, height, 1]), None)
    }

    [cudaMemset2DAsync cudaMemset2DAsync_ptsz hipMemset2DAsync]
    fn memset_2d_async(call, to: Pointer, pitch: usize, value: c_int, width: usize, height: usize, stream: streams::Handle) {
        set(call, Side::rows(to, pitch), value, Extent([width, height, 1]), Some(stream))
    }

    [cudaMemset3D cudaMemset3D_ptds hipMemset3D]
    fn memset_3d(call, to: Pitched, value: c_int, extent: Extent) {
        set(call, Side::of(to, [0; 3]), value, extent, None)
    }

    [cudaMemset3DAsync cudaMemset3DAsync_ptsz hipMemset3DAsync]
    fn memset_3d_async(call, to: Pitched, value: c_int, extent: Extent, stream: streams::Handle) {
        set(call, Side::of(to, [0; 3]), value, extent, Some(stream))
    }
}
