//! Copies between host and device.
//!
//! An attached pointer must keep its own value on each side, even for a moment, since other threads
//! and kernels may be reading it. So bytes near one pass through a staging buffer.

use std::{iter, ptr};

use ferry_mapping::{AttachedPointer, HostRange, Variable};
use ferry_plugin::{DeviceAddr, HostAddr};

use super::Stream;
use crate::{Operation, Purpose, Result, Transfer};

/// A stretch without pointers that is at least this long is worth a copy of its own.
const DIRECT_BYTES: usize = 64 << 10;

impl Stream {
    /// Copies to the device.
    ///
    /// # Safety
    /// Both ranges are valid until the stream has waited.
    #[inline]
    pub unsafe fn send(&mut self, transfer: Transfer, attached: &[AttachedPointer]) -> Result<()> {
        // SAFETY: each piece is part of the ranges that the caller vouches for.
        let send = |it: &mut Self, to, piece, near: &[_]| unsafe { it.send_piece(to, piece, near) };
        self.submit(
            || Operation::CopyToDevice(transfer),
            |it| it.in_pieces(transfer, attached, send),
        )
    }

    #[inline]
    unsafe fn send_piece(
        &mut self,
        to: DeviceAddr,
        piece: HostRange,
        attached: &[AttachedPointer],
    ) -> Result<()> {
        let mut from = piece.begin;
        if !attached.is_empty() {
            let staged = self.staging.reserve(piece.bytes());
            // SAFETY: the piece is readable, and the buffer is as large.
            unsafe { ptr::copy_nonoverlapping(from.as_ptr(), staged.as_mut_ptr(), staged.len()) };
            for pointer in attached {
                // A section may hold only part of a pointer.
                for (offset, byte) in pointer.target.0.to_ne_bytes().into_iter().enumerate() {
                    if let Some(slot) = staged.get_mut(pointer.host.begin + offset - piece.begin) {
                        *slot = byte;
                    }
                }
            }
            from = HostAddr::of(staged);
        }
        // SAFETY: staged bytes last until the stream has waited, as do the caller's.
        Ok(unsafe { self.queue().copy_to_device(to, from, piece.bytes()) }?)
    }

    /// Copies `bytes`, which need not outlive the call, to the device.
    ///
    /// # Safety
    /// The destination is valid until the stream has waited.
    pub unsafe fn upload(
        &mut self,
        device: DeviceAddr,
        bytes: &[u8],
        purpose: Purpose,
        variable: &'static Variable,
    ) -> Result<()> {
        let mut host = HostAddr::of(bytes);
        if !self.synchronous {
            let staged = self.staging.reserve(bytes.len());
            staged.copy_from_slice(bytes);
            host = HostAddr::of(staged);
        }
        // SAFETY: the source lasts as long as the copy does.
        unsafe { self.send(Transfer::new(host, device, bytes.len(), purpose, variable), &[]) }
    }

    /// Copies to the host.
    ///
    /// # Safety
    /// Both ranges are valid until the stream has waited.
    #[inline]
    pub unsafe fn fetch(&mut self, transfer: Transfer, attached: &[AttachedPointer]) -> Result<()> {
        // SAFETY: each piece is part of the ranges that the caller vouches for.
        let fetch =
            |it: &mut Self, from, piece, near: &[_]| unsafe { it.fetch_piece(from, piece, near) };
        self.submit(
            || Operation::CopyToHost(transfer),
            |it| it.in_pieces(transfer, attached, fetch),
        )
    }

    #[inline]
    unsafe fn fetch_piece(
        &mut self,
        from: DeviceAddr,
        piece: HostRange,
        attached: &[AttachedPointer],
    ) -> Result<()> {
        let to = match attached {
            [] => piece.begin,
            _ => HostAddr::of(self.staging.reserve(piece.bytes()).as_mut_ptr()),
        };
        // SAFETY: staged bytes last until the stream has waited, as do the caller's.
        unsafe { self.queue().copy_to_host(to, from, piece.bytes())? };
        if !attached.is_empty() {
            for gap in gaps(piece, attached) {
                self.staging.deliver_later(to + (gap.begin - piece.begin), gap);
            }
        }
        Ok(())
    }

    /// Hands `copy` each piece of `transfer`, with its device address and the pointers in it.
    #[inline]
    fn in_pieces(
        &mut self,
        Transfer { host, device, bytes, .. }: Transfer,
        attached: &[AttachedPointer],
        copy: impl Fn(&mut Self, DeviceAddr, HostRange, &[AttachedPointer]) -> Result<()>,
    ) -> Result<()> {
        let whole = HostRange::new(host, bytes);
        if attached.is_empty() {
            return copy(self, device, whole, &[]);
        }
        let outcome = pieces(whole, attached)
            .try_for_each(|(piece, near)| copy(self, device + (piece.begin - host), piece, near));
        // A synchronous stream never waits, so its staged copies end here.
        if self.synchronous {
            // SAFETY: its work is done, and the copy that staged these bytes has not returned.
            unsafe { self.staging.finish(outcome.is_ok()) };
        }
        outcome
    }
}

/// Cuts `range` into long stretches without pointers, and the rest with the pointers in them.
fn pieces(
    mut range: HostRange,
    mut attached: &[AttachedPointer],
) -> impl Iterator<Item = (HostRange, &[AttachedPointer])> {
    iter::from_fn(move || {
        let mut end = range.begin;
        let is_near = |pointer: &&AttachedPointer| {
            let near = pointer.host.begin < end + DIRECT_BYTES;
            end = if near { end.max(pointer.host.end) } else { end };
            near
        };
        let (near, rest) = attached.split_at(attached.iter().take_while(is_near).count());
        let next = rest.first().map_or(range.end, |pointer| pointer.host.begin);
        let is_long_way = !near.is_empty() && end + DIRECT_BYTES <= next;
        let piece = HostRange { begin: range.begin, end: if is_long_way { end } else { next } };
        (range.begin, attached) = (piece.end, rest);
        (!piece.is_empty()).then_some((piece, near))
    })
}

/// The parts of `range` that no pointer covers.
fn gaps(range: HostRange, attached: &[AttachedPointer]) -> impl Iterator<Item = HostRange> {
    let covered = attached.iter().map(|pointer| pointer.host).chain([HostRange::new(range.end, 0)]);
    let mut begin = range.begin;
    covered.filter_map(move |covered| {
        let gap = (begin < covered.begin).then_some(HostRange { begin, end: covered.begin });
        begin = begin.max(covered.end);
        gap
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAR: usize = 1 << 20;

    fn pointers(addresses: &[usize]) -> Vec<AttachedPointer> {
        let at = |&address| HostRange::new(HostAddr(address), 8);
        addresses.iter().map(|it| AttachedPointer { host: at(it), target: DeviceAddr(1) }).collect()
    }

    fn cut(begin: usize, end: usize, addresses: &[usize]) -> Vec<(usize, usize, usize)> {
        let range = HostRange::new(HostAddr(begin), end - begin);
        pieces(range, &pointers(addresses))
            .map(|(it, near)| (it.begin.0, it.end.0, near.len()))
            .collect()
    }

    #[test]
    fn only_bytes_near_pointers_are_staged() {
        assert_eq!(cut(100, 200, &[96, 120, 196]), [(100, 200, 3)]);
        assert_eq!(
            cut(0, 3 * FAR, &[8, FAR, FAR + 64]),
            [(0, 16, 1), (16, FAR, 0), (FAR, FAR + 72, 2), (FAR + 72, 3 * FAR, 0)]
        );
    }

    #[test]
    fn gaps_leave_out_whole_and_partial_pointers() {
        let attached = pointers(&[96, 120, 128, 196]);
        let found = gaps(HostRange::new(HostAddr(100), 100), &attached);
        assert_eq!(
            found.map(|it| (it.begin.0, it.end.0)).collect::<Vec<_>>(),
            [(104, 120), (136, 196)]
        );
    }
}
