//! The contract for devices, memory, queues and events.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread;

use anyhow::{Result, ensure};
use ferry_plugin::{
    ALLOCATION_ALIGNMENT, Device, DeviceAddr, DeviceOptions, Error, HostAddr, MemoryKind, Timestamp,
};

use crate::rig::{Buffer, QueueExt, Rig, pattern, refusal, same};
use crate::{Check, checks};

pub const CHECKS: &[Check] = checks![
    devices_are_described,
    every_kind_of_memory_holds_data,
    too_much_memory_is_refused,
    copies_of_every_size_arrive,
    copies_keep_their_order_through_host_memory,
    events_finish_earlier_work_and_tell_the_time,
    polling_finishes_work,
    reserved_addresses_come_back,
    peers_copy_directly,
    any_thread_may_call,
];

fn devices_are_described(rig: &Rig) -> Result<()> {
    let plugin = rig.discover()?;
    let uids: HashSet<_> = plugin.devices().iter().map(|info| &info.uid).collect();
    ensure!(!uids.is_empty() && uids.len() == plugin.devices().len());
    for info in plugin.devices() {
        ensure!(!info.name.is_empty() && !info.processor.is_empty() && !info.uid.is_empty());
        ensure!(info.memory_bytes > 0 && info.hardware_parallelism > 0, "{info:?}");
    }
    Ok(())
}

pub fn every_kind_of_memory_holds_data(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    for kind in [MemoryKind::Device, MemoryKind::Host, MemoryKind::Shared] {
        let buffer = Buffer::new(&device, 4, kind)?;
        ensure!(buffer.address.0.is_multiple_of(ALLOCATION_ALIGNMENT as u64));
        let mut queue = device.create_queue()?;
        queue.write(buffer.address, &[1, 2, 3, 4])?;
        // SAFETY: every range lies in the buffer.
        unsafe {
            queue.fill(buffer.address + 9, 0xee, 3)?;
            queue.copy_within(buffer.address + 24, buffer.address + 8, 8)?;
        }
        same(&queue.read(buffer.address, 4)?, &[1, 0xeeee_ee02, 3, 0xeeee_ee02])?;
        ensure!(kind == MemoryKind::Device || buffer.peek() == 1);
    }
    Ok(())
}

fn too_much_memory_is_refused(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    for bytes in [1 << 60, usize::MAX] {
        let error = refusal(device.allocate(bytes, MemoryKind::Device), &[])?;
        ensure!(matches!(error, Error::OutOfMemory), "{error}");
    }
    Buffer::new(&device, 1, MemoryKind::Device).map(drop)
}

/// The sizes lie around those at which plugins change their way of copying.
fn copies_of_every_size_arrive(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let words = pattern((9 << 20) / 8);
    let buffer = Buffer::new(&device, words.len(), MemoryKind::Device)?;
    let mut queue = device.create_queue()?;
    let sizes =
        [1, 8 << 10, (8 << 10) + 1, (32 << 10) + 1, 128 << 10, (128 << 10) + 1, words.len() - 7];
    for (shift, count) in sizes.into_iter().enumerate() {
        queue.write(buffer.address, &words[shift..][..count])?;
        same(&queue.read(buffer.address, count)?, &words[shift..][..count])?;
    }
    Ok(())
}

/// Data hops from device to host to device with no wait, by more bytes than any staging holds.
fn copies_keep_their_order_through_host_memory(rig: &Rig) -> Result<()> {
    const HOPS: usize = 40;
    let device = rig.device()?;
    for count in [1, 40 << 10] {
        let (words, mut relay, bytes) = (pattern(count), vec![0u64; count], count * 8);
        let mut copies = vec![0u64; count * HOPS];
        let buffer = Buffer::new(&device, count * (HOPS + 1), MemoryKind::Device)?;
        let mut queue = device.create_queue()?;
        queue.write(buffer.address, &words)?;
        let [relay, copy] = [relay.as_mut_ptr(), copies.as_mut_ptr()].map(|it| HostAddr::of(it));
        // SAFETY: every range lies in the buffer or in a vector, which outlive the queue.
        unsafe {
            for at in (0..HOPS).map(|hop| buffer.address + hop * bytes) {
                queue.copy_to_host(relay, at, bytes)?;
                queue.copy_to_device(at + bytes, relay, bytes)?;
            }
            for at in (0..HOPS).map(|hop| hop * bytes) {
                queue.copy_to_host(copy + at, buffer.address + at + bytes, bytes)?;
            }
        }
        queue.wait()?;
        same(&copies, &words.repeat(HOPS))?;
    }
    Ok(())
}

pub fn events_finish_earlier_work_and_tell_the_time(rig: &Rig) -> Result<()> {
    /// Clocks are matched by one reading, which a busy machine can stretch.
    const SLACK: u64 = 1_000_000_000;
    let device = rig.device()?;
    let (mut word, buffer) = (0u64, Buffer::new(&device, 1, MemoryKind::Device)?);
    let mut queue = device.create_queue()?;
    let before = Timestamp::now();
    let start = queue.record()?;
    // SAFETY: both ranges outlive the queue.
    unsafe {
        queue.fill(buffer.address, 1, 8)?;
        queue.copy_to_host(HostAddr::of(&raw mut word), buffer.address, 8)?;
    }
    let end = queue.record()?;
    thread::scope(|scope| scope.spawn(|| end.wait()).join().expect("no panic"))?;
    ensure!(word == 0x0101_0101_0101_0101);
    let times = [before.0 - SLACK, start.time()?.0, end.time()?.0, Timestamp::now().0 + SLACK];
    ensure!(times.is_sorted(), "{times:?}");
    Ok(())
}

pub fn polling_finishes_work(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let (mut word, buffer) = (0u64, Buffer::new(&device, 1, MemoryKind::Device)?);
    let mut queue = device.create_queue()?;
    ensure!(queue.is_idle()?);
    queue.write(buffer.address, &[5])?;
    // SAFETY: both ranges outlive the queue.
    unsafe { queue.copy_to_host(HostAddr::of(&raw mut word), buffer.address, 8) }?;
    while !queue.is_idle()? {
        thread::yield_now();
    }
    same(&[word], &[5])
}

pub fn reserved_addresses_come_back(rig: &Rig) -> Result<()> {
    const BASE: DeviceAddr = DeviceAddr(0x2000_0000_0000);
    const MIB: usize = 1 << 20;
    let device = rig.device()?;
    let mut reservation = device.reserve(BASE, 16 * MIB)?;
    let mut queue = device.create_queue()?;
    let base = reservation.base();
    reservation.commit(8)?;
    queue.write(base, &[1])?;
    reservation.commit(5 * MIB)?;
    queue.write(base + (2 * MIB - 8), &[2, 3])?;
    same(&queue.read(base, 1)?, &[1])?;
    same(&queue.read(base + (2 * MIB - 8), 2)?, &[2, 3])?;
    ensure!(reservation.commit(17 * MIB).is_err());
    ensure!(device.reserve(base, MIB)?.base() != base, "the addresses were given out twice");
    drop(reservation);
    same(&[base, device.reserve(BASE, 16 * MIB)?.base()], &[BASE, BASE])
}

/// A plugin with one device opens it twice, as two OpenMP devices.
pub fn peers_copy_directly(rig: &Rig) -> Result<()> {
    let plugin = rig.discover()?;
    let peer = plugin.devices().len() - 1;
    let open = |index| plugin.open(index, &DeviceOptions::default()).map(Arc::<dyn Device>::from);
    let (ours, theirs) = (open(0)?, open(peer)?);
    let to = Buffer::new(&ours, 2, MemoryKind::Device)?;
    let from = Buffer::new(&theirs, 2, MemoryKind::Device)?;
    theirs.create_queue()?.write(from.address, &[3, 4])?;
    let mut queue = ours.create_queue()?;
    // SAFETY: both buffers outlive the queue.
    let copied = unsafe { queue.copy_from_peer(to.address, peer, from.address, 16) };
    if !ours.reaches_peer(peer) {
        return refusal(copied, &[]).map(drop);
    }
    copied?;
    same(&queue.read(to.address, 2)?, &[3, 4])
}

fn any_thread_may_call(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let module = rig.load(&device)?;
    let work = |amount: u64| {
        let buffer = Buffer::new(&device, 1, MemoryKind::Device)?;
        let mut queue = device.create_queue()?;
        queue.write(buffer.address, &[0])?;
        for round in 1..=20 {
            queue.start(&*module, c"add", &[buffer.address.0, 1, amount])?;
            same(&queue.read(buffer.address, 1)?, &[round * amount])?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads = [1, 2, 3, 4].map(|amount| scope.spawn(move || work(amount)));
        threads.into_iter().try_for_each(|thread| thread.join().expect("no panic"))
    })
}
