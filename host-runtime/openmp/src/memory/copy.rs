//! Copies and fills that the program asks for by address.

use std::{iter, ptr};

use ferry_mapping::Variable;
use ferry_plugin::{DeviceAddr, HostAddr};

use crate::construct::Lease;
use crate::stream::Stream;
use crate::{Device, Error, Operation, Purpose, Result, Transfer};

/// Bytes that pass through the host at a time, between devices that cannot reach each other.
const RELAY_BYTES: usize = 16 << 20;

/// An address, and whose it is.
#[derive(Clone, Copy)]
pub enum Place {
    /// The host's.
    Host(HostAddr),
    /// A device's.
    Device(&'static Device, DeviceAddr),
}

impl Place {
    /// The place `bytes` further on.
    pub fn offset(self, bytes: usize) -> Self {
        match self {
            Self::Host(address) => Self::Host(address + bytes),
            Self::Device(device, address) => Self::Device(device, address + bytes),
        }
    }

    /// Sets `bytes` bytes to `value`, and waits for that.
    ///
    /// # Safety
    /// They are valid to write.
    pub unsafe fn fill(self, value: u8, bytes: usize) -> Result<()> {
        match self {
            _ if bytes == 0 => {}
            // SAFETY: the caller vouches for the range.
            Self::Host(to) => unsafe { to.as_ptr::<u8>().write_bytes(value, bytes) },
            Self::Device(device, to) => {
                let stream = &mut Lease::take(device)?.stream;
                // SAFETY: the caller vouches for the range.
                let fill = |it: &mut Stream| Ok(unsafe { it.queue().fill(to, value, bytes) }?);
                let queued = stream.submit(|| Operation::Fill { to, value, bytes }, fill);
                queued.and(stream.wait())?;
            }
        }
        Ok(())
    }
}

/// Part of a C array with any number of dimensions, outermost first.
#[derive(Clone, Copy)]
pub struct Rectangle<'a> {
    /// The start of the whole array.
    pub array: Place,
    /// Its elements along each dimension.
    pub dimensions: &'a [usize],
    /// The index of the part's first element along each.
    pub offsets: &'a [usize],
}

/// Copies `bytes`, and waits for that.
///
/// # Safety
/// Both ranges are valid.
pub unsafe fn copy(to: Place, from: Place, bytes: usize) -> Result<()> {
    // SAFETY: the same contract.
    unsafe { copy_runs(to, from, bytes, iter::once([0, 0])) }
}

/// Copies `volume` elements along each dimension, and waits for that.
///
/// # Safety
/// Both arrays are valid for their dimensions.
pub unsafe fn copy_rectangle(
    to: Rectangle<'_>,
    from: Rectangle<'_>,
    volume: &[usize],
    element_bytes: usize,
) -> Result<()> {
    let (to_layout, from_layout) =
        (to.layout(volume, element_bytes)?, from.layout(volume, element_bytes)?);
    // Inner dimensions that both arrays have whole make one run.
    let is_whole =
        |&inner: &usize| [to, from].iter().all(|it| it.dimensions[inner] == volume[inner]);
    let outer = volume.len() - 1 - (1..volume.len()).rev().take_while(is_whole).count();
    let run_bytes = volume[outer] * to_layout.1[outer];
    let runs = (0..volume[..outer].iter().product()).map(|run: usize| {
        [&to_layout, &from_layout].map(|(first, strides)| {
            let place =
                |(rest, offset), (&count, stride)| (rest / count, offset + rest % count * stride);
            iter::zip(&volume[..outer], &strides[..outer]).rev().fold((run, *first), place).1
        })
    });
    // SAFETY: `layout` checked that every run lies within its array.
    unsafe { copy_runs(to.array, from.array, run_bytes, runs) }
}

impl Rectangle<'_> {
    /// The byte offset of the part, and the bytes between neighbours along each dimension.
    fn layout(&self, volume: &[usize], element_bytes: usize) -> Result<(usize, Vec<usize>)> {
        let Self { dimensions, offsets, .. } = *self;
        let misfit = || {
            Error::Request(format!(
                "a volume of {volume:?} at offsets {offsets:?} does not fit an array of {dimensions:?}"
            ))
        };
        if volume.is_empty() || dimensions.len() != volume.len() || offsets.len() != volume.len() {
            return Err(misfit());
        }
        let (mut first, mut strides, mut stride) = (0, vec![0; volume.len()], element_bytes);
        for index in (0..volume.len()).rev() {
            // Programs often leave the outermost extent wrong, which LLVM never reads.
            let end = offsets[index].checked_add(volume[index]).ok_or_else(misfit)?;
            let extent = if index == 0 { end } else { dimensions[index] };
            strides[index] = stride;
            stride = stride.checked_mul(extent).filter(|_| end <= extent).ok_or_else(misfit)?;
            first += offsets[index] * strides[index];
        }
        Ok((first, strides))
    }
}

/// Copies `bytes` at each pair of offsets from `to` and `from`.
unsafe fn copy_runs(
    to: Place,
    from: Place,
    bytes: usize,
    mut runs: impl Iterator<Item = [usize; 2]>,
) -> Result<()> {
    let mut lane = match (to, from) {
        _ if bytes == 0 => return Ok(()),
        (Place::Device(a, _), Place::Device(b, _)) if !can_copy_between(a, b)? => {
            // SAFETY: the caller vouches for each run.
            return runs
                .try_for_each(|[a, b]| unsafe { relay(to.offset(a), from.offset(b), bytes) });
        }
        (Place::Device(device, _), _) | (_, Place::Device(device, _)) => Lease::take(device)?,
        (Place::Host(to), Place::Host(from)) => {
            // SAFETY: the caller vouches for each run.
            runs.for_each(|[a, b]| unsafe {
                ptr::copy((from + b).as_ptr::<u8>(), (to + a).as_ptr(), bytes)
            });
            return Ok(());
        }
    };
    let stream = &mut lane.stream;
    // SAFETY: the caller vouches for each run, and the stream waits before this returns.
    let queued =
        runs.try_for_each(|[a, b]| unsafe { enqueue(stream, to.offset(a), from.offset(b), bytes) });
    queued.and(stream.wait())
}

fn can_copy_between(to: &'static Device, from: &'static Device) -> Result<bool> {
    from.driver()?;
    Ok(ptr::eq(to, from) || (to.kind() == from.kind() && to.driver()?.reaches_peer(from.index())))
}

unsafe fn enqueue(stream: &mut Stream, to: Place, from: Place, bytes: usize) -> Result<()> {
    let (purpose, variable) = (Purpose::Explicit, Variable::UNKNOWN);
    let transfer = |host, device| Transfer::new(host, device, bytes, purpose, variable);
    // SAFETY: the caller vouches for both ranges until the stream has waited.
    unsafe {
        match (to, from) {
            (Place::Device(_, to), Place::Host(from)) => stream.send(transfer(from, to), &[]),
            (Place::Host(to), Place::Device(_, from)) => stream.fetch(transfer(to, from), &[]),
            (Place::Device(device, to), Place::Device(from_device, from)) => stream.submit(
                || Operation::CopyBetween { from_device, from, to, bytes },
                |stream| match ptr::eq(device, from_device) {
                    true => Ok(stream.queue().copy_within(to, from, bytes)?),
                    false => {
                        Ok(stream.queue().copy_from_peer(to, from_device.index(), from, bytes)?)
                    }
                },
            ),
            (Place::Host(_), Place::Host(_)) => unreachable!("a copy on the host needs no stream"),
        }
    }
}

unsafe fn relay(to: Place, from: Place, bytes: usize) -> Result<()> {
    let mut buffer = vec![0u8; bytes.min(RELAY_BYTES)];
    let relay = Place::Host(HostAddr::of(buffer.as_mut_ptr()));
    (0..bytes).step_by(RELAY_BYTES).try_for_each(|offset| {
        let length = RELAY_BYTES.min(bytes - offset);
        // SAFETY: the buffer holds `length` bytes, and the caller vouches for the rest.
        unsafe {
            copy(relay, from.offset(offset), length)
                .and_then(|()| copy(to.offset(offset), relay, length))
        }
    })
}
