//! A [`Queue`] made from a [`Stream`].
//!
//! A staged copy touches the program's memory out of turn: on its way to the device it reads when
//! it is submitted, and on its way back it writes when the queue is waited for. Wherever other work
//! could tell the difference, the queue waits first.

use std::ptr;
use std::sync::Arc;

use ferry_plugin::{DeviceAddr, Error, Event, HostAddr, Launch, Queue, Result, Timestamp};

use crate::blame::QueueId;
use crate::kernels::Entry;
use crate::shared::Shared;
use crate::staging::{Arena, CHUNK_BYTES, Deliveries};
use crate::{Backend, Direction, HostBuffer, Stream, released};

pub(crate) struct GpuQueue<B: Backend> {
    stream: B::Stream,
    arena: Arena<B>,
    deliveries: Arc<Deliveries>,
    unfinished: Unfinished,
    id: QueueId,
    device: Arc<Shared<B>>,
}

/// What has been submitted since the queue was last seen to be idle.
#[derive(Clone, Copy, Default)]
struct Unfinished {
    work: bool,
    kernel: bool,
    copy_to_host: bool,
    delivery: bool,
}

/// A copy between host and device.
#[derive(Clone, Copy)]
struct Transfer {
    direction: Direction,
    host: HostAddr,
    device: DeviceAddr,
    bytes: usize,
}

impl Transfer {
    /// Takes at most `bytes` off its start.
    fn split_off_first(&mut self, bytes: usize) -> Self {
        let first = Self { bytes: bytes.min(self.bytes), ..*self };
        self.host = self.host + first.bytes;
        self.device = self.device + first.bytes;
        self.bytes -= first.bytes;
        first
    }
}

impl<B: Backend> GpuQueue<B> {
    pub(crate) fn new(device: Arc<Shared<B>>, stream: B::Stream) -> Self {
        Self {
            stream,
            arena: Arena::new(),
            deliveries: Arc::default(),
            unfinished: Unfinished::default(),
            id: device.suspects.new_queue(),
            device,
        }
    }

    fn explained<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.device.suspects.explain(Some(self.id), error))
    }

    fn submit<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // Work may write to pinned memory before it calls the driver. In a forked child that memory
        // is missing or is the parent's, and a driver that has shut down has freed it.
        self.device.backend.process().check()?;
        let result = work(self);
        self.unfinished.work = true;
        self.explained(result)
    }

    /// Waits for the stream, then finishes what the host has to.
    fn settle(&mut self) -> Result<()> {
        self.stream.wait().inspect_err(|_| self.deliveries.cancel())?;
        if self.unfinished.delivery {
            self.deliveries.make_before(u64::MAX);
        }
        if self.unfinished.kernel {
            self.device.suspects.finished(self.id);
        }
        self.arena.clear();
        self.unfinished = Unfinished::default();
        Ok(())
    }

    fn settle_if(&mut self, needed: bool) -> Result<()> {
        if needed { self.settle() } else { Ok(()) }
    }

    /// Whether unfinished work may yet write to host memory.
    fn writes_host(&self) -> bool {
        self.unfinished.kernel || self.unfinished.copy_to_host
    }

    /// # Safety
    /// Both ranges are valid until the work has finished.
    unsafe fn transfer(&mut self, mut rest: Transfer) -> Result<()> {
        while rest.bytes > 0 {
            let (buffer, bytes) = self.device.pinned.first_piece(rest.host, rest.bytes);
            // SAFETY: the piece is a part of the caller's ranges.
            unsafe { self.transfer_piece(rest.split_off_first(bytes), buffer) }?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`GpuQueue::transfer`]. `buffer` is the host's end, which is all pinned or all pageable.
    unsafe fn transfer_piece(&mut self, mut piece: Transfer, buffer: HostBuffer) -> Result<()> {
        let is_pageable = buffer.pinned_at.is_none();
        if !(is_pageable && self.device.backend.stages(piece.direction, piece.bytes)) {
            // The driver stages pageable memory too, and may read it just as early.
            let reads_early = piece.direction == Direction::ToDevice && self.writes_host();
            // No delivery is ever due to pinned memory.
            self.settle_if(is_pageable && (reads_early || self.unfinished.delivery))?;
            // SAFETY: the same contract.
            match unsafe { self.start(piece, buffer) } {
                Err(Error::Unsupported(_)) if is_pageable => {}
                outcome => return outcome,
            }
        }
        while piece.bytes > 0 {
            // SAFETY: the chunk is a part of the caller's ranges.
            unsafe { self.stage(piece.split_off_first(CHUNK_BYTES)) }?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`GpuQueue::transfer`].
    unsafe fn stage(&mut self, chunk: Transfer) -> Result<()> {
        let Transfer { direction, host, bytes, .. } = chunk;
        let reads_early = direction == Direction::ToDevice;
        self.settle_if(self.arena.is_full() || reads_early && self.writes_host())?;
        let buffer = self.arena.take(&self.device.chunks, bytes)?;
        if direction == Direction::ToDevice {
            // SAFETY: the caller vouches for its range, and the buffer is ours alone.
            unsafe {
                ptr::copy_nonoverlapping(host.as_ptr::<u8>(), buffer.address.as_ptr(), bytes)
            };
        }
        // SAFETY: the arena keeps the buffer until the stream has been waited for.
        unsafe { self.start(chunk, buffer) }?;
        if direction == Direction::ToHost {
            // SAFETY: the delivery is made or cancelled before the work counts as finished.
            unsafe { self.deliveries.add(host, buffer.address, bytes) };
            self.unfinished.delivery = true;
        }
        Ok(())
    }

    /// Hands `transfer` to the stream, with `buffer` as the host's end.
    ///
    /// # Safety
    /// As for [`Stream::transfer`].
    unsafe fn start(&mut self, transfer: Transfer, buffer: HostBuffer) -> Result<()> {
        self.unfinished.copy_to_host |= transfer.direction == Direction::ToHost;
        // SAFETY: the same contract.
        unsafe { self.stream.transfer(transfer.direction, buffer, transfer.device, transfer.bytes) }
    }
}

impl<B: Backend> Queue for GpuQueue<B> {
    unsafe fn copy_to_device(
        &mut self,
        to: DeviceAddr,
        from: HostAddr,
        bytes: usize,
    ) -> Result<()> {
        let transfer = Transfer { direction: Direction::ToDevice, host: from, device: to, bytes };
        // SAFETY: the trait's contract.
        self.submit(|queue| unsafe { queue.transfer(transfer) })
    }

    unsafe fn copy_to_host(&mut self, to: HostAddr, from: DeviceAddr, bytes: usize) -> Result<()> {
        let transfer = Transfer { direction: Direction::ToHost, host: to, device: from, bytes };
        // SAFETY: the trait's contract.
        self.submit(|queue| unsafe { queue.transfer(transfer) })
    }

    unsafe fn copy_within(&mut self, to: DeviceAddr, from: DeviceAddr, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        self.submit(|queue| unsafe { queue.stream.copy_from_device(to, None, from, bytes) })
    }

    unsafe fn copy_from_peer(
        &mut self,
        to: DeviceAddr,
        peer: usize,
        from: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the trait's contract.
        self.submit(|queue| unsafe { queue.stream.copy_from_device(to, Some(peer), from, bytes) })
    }

    unsafe fn fill(&mut self, to: DeviceAddr, value: u8, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        self.submit(|queue| unsafe { queue.stream.fill(to, value, bytes) })
    }

    unsafe fn launch(&mut self, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the kernel's module is on this device and alive, and so is that module's table.
        let entry = unsafe { Entry::<<B::Stream as Stream>::Kernel>::of(launch.kernel) };
        self.submit(|queue| {
            // With unified memory the kernel may read what is yet to be delivered.
            queue.settle_if(queue.unfinished.delivery)?;
            queue.unfinished.kernel = true;
            queue.device.suspects.launched(queue.id, &entry.name);
            // SAFETY: the trait's contract.
            unsafe { queue.stream.launch(&entry.kernel, launch) }
        })
    }

    fn record(&mut self) -> Result<Box<dyn Event>> {
        let point = self.submit(|queue| queue.stream.record())?;
        Ok(Box::new(GpuEvent {
            point,
            deliveries: Arc::clone(&self.deliveries),
            next_delivery: self.deliveries.next_number(),
            queue: self.id,
            device: Arc::clone(&self.device),
        }))
    }

    fn is_idle(&mut self) -> Result<bool> {
        let idle = self.stream.is_idle().inspect_err(|_| self.deliveries.cancel());
        let idle =
            idle.and_then(|idle| self.settle_if(idle && self.unfinished.work).map(|()| idle));
        self.explained(idle)
    }

    fn wait(&mut self) -> Result<()> {
        let result = self.settle();
        self.explained(result)
    }

    fn native_handle(&self) -> usize {
        self.stream.native_handle()
    }
}

impl<B: Backend> Drop for GpuQueue<B> {
    fn drop(&mut self) {
        released(self.settle_if(self.unfinished.work));
    }
}

struct GpuEvent<B: Backend> {
    point: Box<dyn Event>,
    deliveries: Arc<Deliveries>,
    /// Deliveries numbered below this were submitted before the event.
    next_delivery: u64,
    queue: QueueId,
    device: Arc<Shared<B>>,
}

impl<B: Backend> GpuEvent<B> {
    fn passed<T>(&self, result: Result<T>) -> Result<T> {
        let value =
            result.map_err(|error| self.device.suspects.explain(Some(self.queue), error))?;
        self.deliveries.make_before(self.next_delivery);
        Ok(value)
    }
}

impl<B: Backend> Event for GpuEvent<B> {
    fn wait(&self) -> Result<()> {
        self.passed(self.point.wait())
    }

    fn time(&self) -> Result<Timestamp> {
        self.passed(self.point.time())
    }
}
