//! The contract for the program's own memory, once it is page-locked.

use std::sync::Arc;

use anyhow::Result;
use ferry_plugin::{Device, DeviceOptions, HostAddr, MemoryKind};

use crate::rig::{Buffer, QueueExt, Rig, pattern, refusal, same};
use crate::{Check, checks};

pub const CHECKS: &[Check] =
    checks![a_copy_may_be_partly_pinned, own_allocations_are_pinned_already];

/// A driver locks a range for the whole process, and knows nothing of who asked.
pub const DRIVER_CHECKS: &[Check] =
    checks![devices_share_what_they_pin, what_others_pinned_stays_so];

fn two_devices(rig: &Rig) -> Result<[Arc<dyn Device>; 2]> {
    let plugin = rig.discover()?;
    let open = |index| plugin.open(index, &DeviceOptions::default());
    Ok([open(0)?.into(), open(1)?.into()])
}

pub fn a_copy_may_be_partly_pinned(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    // A failure leaves it pinned, so it is never freed.
    let words = pattern(3000).leak();
    let middle = HostAddr::of(words[1000..].as_mut_ptr());
    let buffer = Buffer::new(&device, words.len(), MemoryKind::Device)?;
    // SAFETY: the range is not pinned yet, and stays mapped.
    let seen_at = unsafe { device.pin(middle, 8000) }?;
    let copy = || {
        let mut queue = device.create_queue()?;
        queue.write(buffer.address, words)?;
        same(&queue.read(buffer.address, words.len())?, words)?;
        same(&queue.read(seen_at, 1000)?, &words[1000..2000])
    };
    let copied = copy();
    // SAFETY: the queue is gone.
    unsafe { device.unpin(middle) }.inspect_err(|error| eprintln!("cannot unpin: {error}"))?;
    copied
}

/// `LIBOMPTARGET_LOCK_MAPPED_HOST_BUFFERS` pins whatever is mapped, wherever it came from.
fn own_allocations_are_pinned_already(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    for kind in [MemoryKind::Host, MemoryKind::Shared] {
        let buffer = Buffer::new(&device, 4, kind)?;
        for address in [buffer.address, buffer.address + 8] {
            // SAFETY: the buffer outlives the pin, and no work uses it.
            let seen_at = unsafe { device.pin(address.on_host(), 16) }?;
            // SAFETY: likewise.
            unsafe { device.unpin(address.on_host()) }?;
            same(&[seen_at], &[address])?;
        }
    }
    Ok(())
}

fn devices_share_what_they_pin(rig: &Rig) -> Result<()> {
    let [first, second] = two_devices(rig)?;
    // Too many to be staged.
    let mut words = pattern((2 << 20) / 8);
    let buffer = Buffer::new(&second, words.len(), MemoryKind::Device)?;
    let (middle, bytes) = (HostAddr::of(words[1000..].as_mut_ptr()), 8000);
    // SAFETY: the words outlive each pin, and each copy is waited for.
    unsafe {
        first.pin(middle, bytes)?;
        // To the second device all of it is pageable memory.
        second.create_queue()?.write(buffer.address, &words)?;
        for start in [middle, middle + 8] {
            refusal(second.pin(start, bytes + 8), &["overlaps", "help:"])?;
        }
        let seen_at = second.pin(middle + 8, 16)?;
        first.unpin(middle)?;
        same(&second.create_queue()?.read(seen_at, 2)?, &words[1001..1003])?;
        second.unpin(middle + 8)?;
    }
    same(&second.create_queue()?.read(buffer.address, words.len())?, &words)
}

/// As what `cudaMallocHost` and `hipHostMalloc` return is.
fn what_others_pinned_stays_so(rig: &Rig) -> Result<()> {
    let [first, second] = two_devices(rig)?;
    let words = pattern((2 << 20) / 8);
    let theirs = Buffer::new(&first, words.len(), MemoryKind::Host)?;
    let buffer = Buffer::new(&second, words.len(), MemoryKind::Device)?;
    let (start, mut queue) = (theirs.address.on_host(), second.create_queue()?);
    queue.write(buffer.address, &words)?;
    // SAFETY: both buffers outlive the pin and the queue.
    unsafe {
        refusal(second.pin(start, theirs.bytes + 8), &["overlaps", "help:"])?;
        same(&[second.pin(start + 8, 16)?], &[theirs.address + 8])?;
        second.unpin(start + 8)?;
        queue.copy_to_host(start, buffer.address, buffer.bytes)?;
    }
    queue.wait()?;
    same(&[theirs.peek()], &words[..1])
}
