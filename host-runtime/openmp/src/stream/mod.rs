//! One queue of a device, through which every operation passes and is observed.

mod backend;
mod staging;
mod transfer;

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ferry_plugin::{DeviceAddr, HostAddr, LaunchId, Queue, Timestamp};

use crate::device::Started;
use crate::pool::BlockCache;
use crate::{
    Allocation, Context, Device, Error, Event, Interceptor, Operation, OperationId, Result,
    observer,
};
use staging::Staging;

pub struct Stream {
    pub context: Context,
    started: &'static Started,
    queue: Box<dyn Queue>,
    synchronous: bool,
    /// Whether there may be unfinished work.
    busy: bool,
    /// What a poll met, kept for the wait.
    failure: Option<ferry_plugin::Error>,
    blocks: BlockCache,
    staging: Staging,
    last_operation: OperationId,
    timings: Vec<Timing>,
}

/// An unfinished operation, between two points of the queue.
struct Timing {
    id: OperationId,
    operation: Operation,
    points: [Box<dyn ferry_plugin::Event>; 2],
}

impl Stream {
    pub fn new(device: &'static Device, number: u32) -> Result<Self> {
        // Each stream counts its operations in a range of its own, so that none shares a counter.
        static NEXT_RANGE: AtomicU64 = AtomicU64::new(0);
        let started = device.started()?;
        Ok(Self {
            context: Context { queue: Some(number), ..Context::of(device) },
            started,
            queue: started.driver.create_queue()?,
            synchronous: device.info().synchronous,
            busy: false,
            failure: None,
            blocks: BlockCache::default(),
            staging: Staging::default(),
            last_operation: OperationId(NEXT_RANGE.fetch_add(1 << 44, Ordering::Relaxed)),
            timings: Vec::new(),
        })
    }

    #[inline]
    pub fn device(&self) -> &'static Device {
        self.context.device
    }

    #[inline]
    pub fn started(&self) -> &'static Started {
        self.started
    }

    #[inline]
    pub fn interceptor(&self) -> Option<&'static dyn Interceptor> {
        self.started.interceptor.as_deref()
    }

    /// The queue, for work inside [`Stream::submit`] and for work that observers need not see.
    #[inline]
    pub fn queue(&mut self) -> &mut dyn Queue {
        self.busy = !self.synchronous;
        self.queue.as_mut()
    }

    #[inline]
    pub fn notify<'a>(&self, event: impl FnOnce() -> Event<'a>) {
        observer::notify(&self.context, event);
    }

    #[inline]
    pub fn next_launch_id(&mut self) -> LaunchId {
        self.last_operation.0 += 1;
        LaunchId(self.last_operation.0)
    }

    /// Does `work`, which puts `operation` on the queue.
    #[inline]
    pub fn submit(
        &mut self,
        operation: impl FnOnce() -> Operation,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if !observer::any() {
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
        let (id, timed) = (self.last_operation, observer::any_wants_timing());
        observer::tell(&self.context, &Event::Submitting(id, &operation));
        let before = (timed && is_queued).then(|| self.queue().record()).transpose()?;
        let start = (timed && !is_queued).then(Timestamp::now);
        let outcome = work(self, &mut operation);
        let end = start.map(|_| Timestamp::now());
        let after = before.as_ref().and_then(|_| self.queue.record().ok());
        observer::tell(&self.context, &Event::Submitted(id, &operation));
        if let Some((start, end)) = start.zip(end) {
            observer::tell(
                &self.context,
                &Event::Completed { id, operation: &operation, start, end },
            );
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

    #[inline]
    pub fn is_busy(&self) -> bool {
        self.busy
    }

    #[inline]
    pub fn wait(&mut self) -> Result<()> {
        if self.busy { self.wait_for_queue() } else { Ok(()) }
    }

    fn wait_for_queue(&mut self) -> Result<()> {
        let outcome = self.failure.take().map_or(Ok(()), Err).and(self.queue.wait());
        self.busy = false;
        // SAFETY: the queue is idle, and a construct's host memory is valid until it has waited.
        unsafe { self.staging.finish(outcome.is_ok()) };
        for Timing { id, operation, points } in self.timings.drain(..) {
            if let (Ok(start), Ok(end)) = (points[0].time(), points[1].time()) {
                let operation = &operation;
                observer::tell(&self.context, &Event::Completed { id, operation, start, end });
            }
        }
        Ok(outcome?)
    }

    /// Marks the point after the work so far; `None` if all of it has finished.
    #[inline]
    pub fn fence(&mut self) -> Result<Option<Arc<dyn ferry_plugin::Event>>> {
        Ok(self.busy.then(|| self.queue.record()).transpose()?.map(Arc::from))
    }

    /// Allocates what `request` describes, and gives it back with its address.
    #[inline]
    pub fn allocate(&mut self, mut request: Allocation) -> Result<Allocation> {
        if !observer::any() {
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
        let outcome = match self.interceptor() {
            Some(interceptor) => interceptor.allocate(request),
            None => self.started.pool.allocate(&mut self.blocks, request.bytes, request.kind),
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

    /// # Safety
    /// `block` is a live result of [`Stream::allocate`] on this device, and no work uses it.
    #[inline]
    pub unsafe fn free(&mut self, block: Allocation) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.free_in_place_of(block, Some(block)) }
    }

    /// Tells observers that `block` is free, but gives back `released`, which was held back earlier.
    ///
    /// # Safety
    /// As [`Stream::free`], for `released`.
    #[inline]
    pub unsafe fn free_in_place_of(
        &mut self,
        block: Allocation,
        released: Option<Allocation>,
    ) -> Result<()> {
        let release = |stream: &mut Self| {
            let Some(block) = released else { return Ok(()) };
            // SAFETY: it goes back to where it came from, and the caller vouches for the rest.
            Ok(unsafe {
                match stream.interceptor() {
                    Some(interceptor) => interceptor.free(&block),
                    None => stream.started.pool.free(&mut stream.blocks, &block),
                }
            }?)
        };
        if !observer::any() {
            return release(self);
        }
        self.observe(Operation::Free(block), false, |stream, _| release(stream))
    }

    /// Reads a value of the runtime's own, unobserved.
    ///
    /// # Safety
    /// `from` holds a valid `T`.
    pub unsafe fn peek<T: Copy>(&mut self, from: DeviceAddr) -> Result<T> {
        let mut value = MaybeUninit::<T>::uninit();
        let to = HostAddr::of(value.as_mut_ptr());
        // SAFETY: both sides hold a `T`, and ours outlives the wait.
        let queued = unsafe { self.queue().copy_to_host(to, from, size_of::<T>()) };
        self.wait().and(queued.map_err(Error::from))?;
        // SAFETY: the copy has filled it with a valid value.
        Ok(unsafe { value.assume_init() })
    }

    /// Writes bytes of the runtime's own, unobserved.
    ///
    /// # Safety
    /// Both ranges are valid.
    pub unsafe fn poke(&mut self, to: DeviceAddr, from: HostAddr, bytes: usize) -> Result<()> {
        // SAFETY: the source is only needed until the wait.
        let queued = unsafe { self.queue().copy_to_device(to, from, bytes) };
        self.wait().and(queued.map_err(Error::from))
    }
}
