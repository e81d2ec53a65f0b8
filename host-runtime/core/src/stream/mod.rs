//! One queue of a device, through which every operation passes and is told to tools.

mod launch;
mod lease;
mod staging;
mod transfer;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use ferry_plugin::{DeviceAddr, Queue, Timestamp};
pub use launch::Launch;
pub use lease::Lease;
pub use staging::Staging;

use crate::device::Started;
use crate::memory::BlockCache;
use crate::{
    Allocation, Context, Device, Error, Event, Kernel, MAX_DEVICES, Operation, OperationId, Result,
    Timeline, tool,
};

/// Work for one device, which runs in the order in which it was submitted. A failure may surface at any
/// later call, and at the latest in [`Stream::wait`].
pub struct Stream {
    /// What tools are told with each event. A language sets its origin.
    pub context: Context,
    /// Whatever a language keeps with the stream from one statement to the next.
    pub scratch: Option<Box<dyn Any + Send>>,
    started: &'static Started,
    queue: Box<dyn Queue>,
    synchronous: bool,
    /// Whether there may be unfinished work.
    busy: bool,
    /// What a poll met, kept for the wait.
    failure: Option<ferry_plugin::Error>,
    /// The kernels that may be unfinished, oldest first.
    launched: Vec<(Arc<Kernel>, Context)>,
    blocks: BlockCache,
    staging: Staging,
    last_operation: OperationId,
    timings: Vec<Timing>,
}

/// A point in a stream, after all the work that was submitted before it.
#[derive(Clone)]
pub struct StreamEvent(Arc<dyn ferry_plugin::Event>);

impl StreamEvent {
    /// Waits until its stream has passed it, and tells when that was.
    pub fn wait(&self) -> Result<Timestamp> {
        Ok(self.0.time()?)
    }
}

/// An unfinished operation, between two points of the queue.
struct Timing {
    id: OperationId,
    operation: Operation,
    points: [Box<dyn ferry_plugin::Event>; 2],
}

impl Stream {
    /// A stream of its own on `device`, which this starts.
    pub fn new(device: &'static Device) -> Result<Self> {
        // Each stream counts its operations in a range of its own, so that none shares a counter.
        static NEXT_RANGE: AtomicU64 = AtomicU64::new(0);
        static MADE: [AtomicU32; MAX_DEVICES] = [const { AtomicU32::new(0) }; _];
        let started = device.started()?;
        let number = MADE[device.number()].fetch_add(1, Ordering::Relaxed);
        Ok(Self {
            context: Context { stream: Some(number), ..Context::of(device) },
            scratch: None,
            started,
            queue: started.driver.create_queue()?,
            synchronous: device.info().synchronous,
            busy: false,
            failure: None,
            launched: Vec::new(),
            blocks: BlockCache::default(),
            staging: Staging::default(),
            last_operation: OperationId(NEXT_RANGE.fetch_add(1 << 44, Ordering::Relaxed)),
            timings: Vec::new(),
        })
    }

    /// Its device.
    #[inline]
    pub fn device(&self) -> &'static Device {
        self.context.device
    }

    /// Whether a tool has taken over its device's memory.
    #[inline]
    pub fn is_intercepted(&self) -> bool {
        self.started.interceptor.is_some()
    }

    /// Whether it may have unfinished work that another thread could wait for in this one's place.
    #[inline]
    pub fn can_defer(&self) -> bool {
        self.busy && self.started.turn.is_none()
    }

    /// The queue, for work inside [`Stream::submit`] and for work that tools need not see.
    #[inline]
    pub fn queue(&mut self) -> &mut dyn Queue {
        self.busy = !self.synchronous;
        self.queue.as_mut()
    }

    /// Does `work`, which puts `operation` on the queue.
    #[inline(always)]
    pub fn submit(
        &mut self,
        operation: impl FnOnce() -> Operation,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if !tool::any() {
            return work(self);
        }
        self.observe(operation(), !self.synchronous, |stream, _| work(stream))
    }

    #[cold]
    fn observe(
        &mut self,
        mut operation: Operation,
        is_queued: bool,
        work: impl FnOnce(&mut Self, &mut Operation) -> Result<()>,
    ) -> Result<()> {
        self.last_operation.0 += 1;
        let (id, timed) = (self.last_operation, tool::is_timed());
        tool::tell(&self.context, &Event::Submitting(id, &operation));
        let before = (timed && is_queued).then(|| self.queue().record()).transpose()?;
        let start = (timed && !is_queued).then(Timestamp::now);
        let outcome = work(self, &mut operation);
        let end = start.map(|_| Timestamp::now());
        let after = before.as_ref().and_then(|_| self.queue.record().ok());
        tool::tell(&self.context, &Event::Submitted(id, &operation));
        if let Some((start, end)) = start.zip(end) {
            tool::tell(&self.context, &Event::Completed { id, operation: &operation, start, end });
        } else if let Some(points) = before.zip(after).filter(|_| outcome.is_ok()) {
            self.timings.push(Timing { id, operation, points: points.into() });
        }
        outcome
    }

    /// Whether [`Stream::wait`] would return at once. A failure counts, and surfaces there.
    pub fn is_idle(&mut self) -> bool {
        !self.busy
            || self.queue.is_idle().map_err(|error| self.failure = Some(error)).unwrap_or(true)
    }

    /// Whether it may have unfinished work.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.busy
    }

    /// Waits until all its work has finished.
    #[inline]
    pub fn wait(&mut self) -> Result<()> {
        if self.busy { self.wait_for_queue() } else { Ok(()) }
    }

    fn wait_for_queue(&mut self) -> Result<()> {
        let outcome = self.failure.take().map_or(Ok(()), Err).and(self.queue.wait());
        self.busy = false;
        // SAFETY: the queue is idle.
        unsafe { self.staging.finish(outcome.is_ok()) };
        for Timing { id, operation, points } in self.timings.drain(..) {
            if let (Ok(start), Ok(end)) = (points[0].time(), points[1].time()) {
                let operation = &operation;
                tool::tell(&self.context, &Event::Completed { id, operation, start, end });
            }
        }
        self.conclude_kernels(outcome.map_err(Error::from))
    }

    /// As [`Stream::wait`], where the program itself waits. This includes work that foreign code has
    /// put on the queue.
    pub fn synchronize(&mut self) -> Result<()> {
        self.queue();
        let (later, earlier) = (Timeline::Host, self.timeline());
        self.device().notify(|| Event::Follows { later, earlier });
        self.wait()
    }

    /// How tools know it.
    pub fn timeline(&self) -> Timeline {
        Timeline::Stream(self.device().number(), self.context.stream.unwrap_or_default())
    }

    /// Marks the point after the work so far; `None` if all of it has finished.
    #[inline]
    pub fn fence(&mut self) -> Result<Option<Arc<dyn ferry_plugin::Event>>> {
        Ok(self.busy.then(|| self.queue.record()).transpose()?.map(Arc::from))
    }

    /// Marks the point after the work so far.
    pub fn record(&mut self) -> Result<StreamEvent> {
        Ok(StreamEvent(self.queue().record()?.into()))
    }

    /// Lets no later work start before `event`, which may be of any stream and device. The calling
    /// thread waits for it.
    pub fn wait_for(&mut self, event: &StreamEvent) -> Result<()> {
        Ok(event.0.wait()?)
    }

    /// Allocates what `request` describes, and gives it back with its address.
    #[inline]
    pub fn allocate(&mut self, mut request: Allocation) -> Result<Allocation> {
        if !tool::any() {
            request.address = self.take_memory(&request)?;
            return Ok(request);
        }
        self.observe(Operation::Allocate(request), false, |stream, operation| {
            request.address = stream.take_memory(&request)?;
            *operation = Operation::Allocate(request);
            Ok(())
        })?;
        Ok(request)
    }

    #[inline]
    fn take_memory(&mut self, request: &Allocation) -> Result<DeviceAddr> {
        let outcome = match &self.started.interceptor {
            Some(interceptor) => interceptor.allocate(request),
            None => self.started.pool.allocate(&mut self.blocks, request),
        };
        outcome.map_err(|error| match error {
            ferry_plugin::Error::OutOfMemory => Error::OutOfMemory {
                device: self.device().number(),
                bytes: request.bytes,
                variable: request.variable,
            },
            other => other.into(),
        })
    }

    /// Gives memory back.
    ///
    /// # Safety
    /// `block` is a live result of [`Stream::allocate`] on this device, and no work uses it.
    #[inline]
    pub unsafe fn free(&mut self, block: Allocation) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.free_in_place_of(&block, Some(&block)) }
    }

    /// Tells tools that `block` is free, but gives back `released`, which was held back earlier.
    ///
    /// # Safety
    /// As [`Stream::free`], for `released`.
    #[inline(always)]
    pub(crate) unsafe fn free_in_place_of(
        &mut self,
        block: &Allocation,
        released: Option<&Allocation>,
    ) -> Result<()> {
        let release = |stream: &mut Self| {
            let Some(block) = released else { return Ok(()) };
            // SAFETY: it goes back to where it came from, and the caller vouches for the rest.
            Ok(unsafe {
                match &stream.started.interceptor {
                    Some(interceptor) => interceptor.free(block),
                    None => stream.started.pool.free(&mut stream.blocks, block),
                }
            }?)
        };
        if !tool::any() {
            return release(self);
        }
        self.observe(Operation::Free(*block), false, |stream, _| release(stream))
    }
}
