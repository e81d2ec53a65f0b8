//! Copies between host and device of bytes that hold attached pointers.
//!
//! An attached pointer must keep its own value on each side, even for a moment, since other threads
//! and kernels may be reading it. So bytes near one pass through a staging buffer.

use std::{iter, ptr};

use ferry_core::{Operation, Result, Stream, Transfer};
use ferry_mapping::{AttachedPointer, HostRange};
use ferry_plugin::{DeviceAddr, HostAddr};

/// A stretch without pointers that is at least this long is worth a copy of its own.
const DIRECT_BYTES: usize = 64 << 10;

/// Copies to the device, where the `attached` pointers get their targets.
///
/// # Safety
/// Both ranges are valid until the stream has waited.
pub unsafe fn send(
    stream: &mut Stream,
    transfer: Transfer,
    attached: &[AttachedPointer],
) -> Result<()> {
    let send_piece = |stream: &mut Stream, to, piece: HostRange, near: &[AttachedPointer]| {
        let mut from = piece.begin;
        if !near.is_empty() {
            let staged = stream.staging().reserve(piece.bytes());
            // SAFETY: the piece is readable, and the buffer is as large.
            unsafe { ptr::copy_nonoverlapping(from.as_ptr(), staged.as_mut_ptr(), staged.len()) };
            for pointer in near {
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
        Ok(unsafe { stream.queue().copy_to_device(to, from, piece.bytes()) }?)
    };
    stream.submit_staged(
        || Operation::CopyToDevice(transfer),
        |stream| in_pieces(stream, transfer, attached, send_piece),
    )
}

/// Copies to the host, and leaves out the `attached` pointers.
///
/// # Safety
/// Both ranges are valid until the stream has waited.
pub unsafe fn fetch(
    stream: &mut Stream,
    transfer: Transfer,
    attached: &[AttachedPointer],
) -> Result<()> {
    let fetch_piece = |stream: &mut Stream, from, piece: HostRange, near: &[AttachedPointer]| {
        let to = match near {
            [] => piece.begin,
            _ => HostAddr::of(stream.staging().reserve(piece.bytes()).as_mut_ptr()),
        };
        // SAFETY: staged bytes last until the stream has waited, as do the caller's.
        unsafe {
            stream.queue().copy_to_host(to, from, piece.bytes())?;
            for gap in gaps(piece, near).filter(|_| !near.is_empty()) {
                stream.staging().deliver_later(to + (gap.begin - piece.begin), gap);
            }
        }
        Ok(())
    };
    stream.submit_staged(
        || Operation::CopyToHost(transfer),
        |stream| in_pieces(stream, transfer, attached, fetch_piece),
    )
}

/// Hands `copy` each piece of a transfer, with its device address and the pointers in it.
fn in_pieces(
    stream: &mut Stream,
    Transfer { host, device, bytes, .. }: Transfer,
    attached: &[AttachedPointer],
    copy: impl Fn(&mut Stream, DeviceAddr, HostRange, &[AttachedPointer]) -> Result<()>,
) -> Result<()> {
    pieces(HostRange::new(host, bytes), attached)
        .try_for_each(|(piece, near)| copy(stream, device + (piece.begin - host), piece, near))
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
