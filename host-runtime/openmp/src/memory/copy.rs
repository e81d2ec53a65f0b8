//! Copies and fills that the program asks for by address.

use std::iter;

use ferry_core::{Address, Lease, copy_runs};
use ferry_plugin::{DeviceAddr, HostAddr};

use crate::{Device, Error, Result};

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

    fn address(self) -> Address {
        match self {
            Self::Host(address) => Address::Host(address),
            Self::Device(device, address) => Address::Device(device, address),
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
                let mut stream = Lease::take(device)?;
                // SAFETY: the caller vouches for the range.
                unsafe { stream.fill(to, value, bytes) }.and(stream.wait())?;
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
    Ok(unsafe { copy_runs(to.address(), from.address(), bytes, &mut iter::once([0, 0])) }?)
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
    let mut runs = (0..volume[..outer].iter().product()).map(|run: usize| {
        [&to_layout, &from_layout].map(|(first, strides)| {
            let place =
                |(rest, offset), (&count, stride)| (rest / count, offset + rest % count * stride);
            iter::zip(&volume[..outer], &strides[..outer]).rev().fold((run, *first), place).1
        })
    });
    // SAFETY: `layout` checked that every run lies within its array.
    Ok(unsafe { copy_runs(to.array.address(), from.array.address(), run_bytes, &mut runs) }?)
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
