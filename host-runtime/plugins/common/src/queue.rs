//! A [`Queue`] made from a [`Stream`].
//!
//! A staged copy touches the program's memory out of turn: on its way to the device it reads when
//! it is submitted, and on its way back it writes when the queue is waited for. Wherever other work
//! could tell the difference, the queue waits first.

use std::ptr;
use std::sync::Arc;

use ferry_plugin::{DeviceAddr, Event, HostAddr, Launch, Queue, Result, Timestamp};

use crate::blame::QueueId;
use crate::device::Shared;
use crate::kernels::Entry;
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

    /// # Safety
    /// As for [`Stream::transfer`].
    unsafe fn transfer(
        &mut self,
        direction: Direction,
        host: HostAddr,
        device: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        let mut done = 0;
        while done < bytes {
            let (buffer, piece) = self.device.pinned.first_piece(host + done, bytes - done);
            if buffer.pinned_at.is_none() && self.device.backend.stages(direction, piece) {
                for at in (done..done + piece).step_by(CHUNK_BYTES) {
                    let bytes = CHUNK_BYTES.min(done + piece - at);
                    // SAFETY: these are parts of the caller's ranges.
                    unsafe { self.transfer_staged(direction, host + at, device + at, bytes) }?;
                }
            } else {
                // SAFETY: these are parts of the caller's ranges.
                unsafe { self.transfer_directly(direction, buffer, device + done, piece) }?;
            }
            done += piece;
        }
        Ok(())
    }

    /// Whether unfinished work may yet write to host memory.
    fn writes_host(&self) -> bool {
        self.unfinished.kernel || self.unfinished.copy_to_host
    }

    /// # Safety
    /// As for [`Stream::transfer`].
    unsafe fn transfer_directly(
        &mut self,
        direction: Direction,
        host: HostBuffer,
        device: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        // The driver stages pageable memory too, and may read it just as early.
        let reads_early = direction == Direction::ToDevice && host.pinned_at.is_none();
        // No delivery is ever due to pinned memory.
        let overtakes = self.unfinished.delivery && host.pinned_at.is_none();
        self.settle_if(overtakes || reads_early && self.writes_host())?;
        self.unfinished.copy_to_host |= direction == Direction::ToHost;
        // SAFETY: the two contracts are the same.
        unsafe { self.stream.transfer(direction, host, device, bytes) }
    }

    /// # Safety
    /// As for [`Stream::transfer`].
    unsafe fn transfer_staged(
        &mut self,
        direction: Direction,
        host: HostAddr,
        device: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        let reads_early = direction == Direction::ToDevice;
        self.settle_if(self.arena.is_full() || reads_early && self.writes_host())?;
        let buffer = self.arena.take(&self.device, bytes)?;
        if direction == Direction::ToDevice {
            // SAFETY: the caller vouches for its range, and the buffer is ours alone.
            unsafe {
                ptr::copy_nonoverlapping(host.as_ptr::<u8>(), buffer.address.as_ptr(), bytes)
            };
        }
        // SAFETY: the arena keeps the buffer until the stream has been waited for.
        unsafe { self.stream.transfer(direction, buffer, device, bytes) }?;
        if direction == Direction::ToHost {
            // SAFETY: the delivery is made or cancelled before the work counts as finished.
            unsafe { self.deliveries.add(host, buffer.address, bytes) };
            self.unfinished.copy_to_host = true;
            self.unfinished.delivery = true;
        }
        Ok(())
    }
}

impl<B: Backend> Queue for GpuQueue<B> {
    unsafe fn copy_to_device(
        &mut self,
        to: DeviceAddr,
        from: HostAddr,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the trait's contract.
        self.submit(|queue| unsafe { queue.transfer(Direction::ToDevice, from, to, bytes) })
    }

    unsafe fn copy_to_host(&mut self, to: HostAddr, from: DeviceAddr, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        self.submit(|queue| unsafe { queue.transfer(Direction::ToHost, to, from, bytes) })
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
