//! Streams and events.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use ferry_plugin::{DeviceAddr, Event, Grid, Launch, Result, Timestamp};
use ferry_plugin_common::{Anchor, Clock, Direction, HostBuffer, Lease, Pool, Stream, released};

use crate::api::*;
use crate::backend::Gpu;
use crate::context::{Context, Handle};
use crate::module::Function;

struct OwnedStream {
    context: Arc<Context>,
    handle: Handle<CUstream>,
}

impl OwnedStream {
    fn new(context: &Arc<Context>) -> Result<Self> {
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: `out` is writable.
        let raw = context.get(|cuda, out| unsafe { cuda.cuStreamCreate(out, flags) })?;
        Ok(Self { context: Arc::clone(context), handle: Handle(raw) })
    }
}

impl Drop for OwnedStream {
    fn drop(&mut self) {
        // SAFETY: we own the stream.
        released(self.context.call(|cuda| unsafe { cuda.cuStreamDestroy_v2(self.handle.0) }));
    }
}

struct OwnedEvent {
    context: Arc<Context>,
    handle: Handle<CUevent>,
}

impl OwnedEvent {
    fn new(context: &Arc<Context>) -> Result<Self> {
        let flags = CUevent_flags::CU_EVENT_DEFAULT as u32;
        // SAFETY: `out` is writable.
        let raw = context.get(|cuda, out| unsafe { cuda.cuEventCreate(out, flags) })?;
        Ok(Self { context: Arc::clone(context), handle: Handle(raw) })
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: we own the event.
        self.context.call(|cuda| unsafe { cuda.cuEventSynchronize(self.handle.0) })
    }
}

impl Drop for OwnedEvent {
    fn drop(&mut self) {
        // SAFETY: we own the event.
        released(self.context.call(|cuda| unsafe { cuda.cuEventDestroy_v2(self.handle.0) }));
    }
}

/// CUDA tells only the time between two events, so its clock is read by passing one.
type Reading = Lease<OwnedEvent>;

/// The events of one device.
pub struct Events {
    context: Arc<Context>,
    idle: Pool<OwnedEvent>,
    clock: Clock<Reading>,
    /// Always empty, so that an event passes through it at once.
    clock_stream: Pool<OwnedStream>,
}

impl Events {
    pub fn new(context: &Arc<Context>) -> Self {
        Self {
            context: Arc::clone(context),
            idle: Pool::default(),
            clock: Clock::default(),
            clock_stream: Pool::default(),
        }
    }

    fn record(&self, stream: &OwnedStream) -> Result<Lease<OwnedEvent>> {
        let event = self.idle.take(|| OwnedEvent::new(&self.context))?;
        // SAFETY: both are live, and of this context.
        self.context.call(|cuda| unsafe { cuda.cuEventRecord(event.handle.0, stream.handle.0) })?;
        Ok(event)
    }

    fn read_clock(&self) -> Result<Reading> {
        let stream = self.clock_stream.take(|| OwnedStream::new(&self.context))?;
        let event = self.record(&stream)?;
        event.wait()?;
        Ok(event)
    }
}

struct Marker {
    event: Lease<OwnedEvent>,
    anchor: Arc<Anchor<Reading>>,
}

impl Event for Marker {
    fn wait(&self) -> Result<()> {
        self.event.wait()
    }

    fn time(&self) -> Result<Timestamp> {
        self.event.wait()?;
        let (start, end) = (self.anchor.reading.handle.0, self.event.handle.0);
        // SAFETY: `out` is writable, and both events have been passed.
        let milliseconds = self
            .event
            .context
            .get(|cuda, out| unsafe { cuda.cuEventElapsedTime(out, start, end) })?;
        Ok(self.anchor.after(f64::from(milliseconds) * 1e6))
    }
}

pub struct CudaStream {
    stream: OwnedStream,
    anchor: Option<Arc<Anchor<Reading>>>,
    gpu: Arc<Gpu>,
}

impl CudaStream {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        Ok(Self { stream: OwnedStream::new(&gpu.context)?, anchor: None, gpu: Arc::clone(gpu) })
    }

    fn raw(&self) -> CUstream {
        self.stream.handle.0
    }
}

impl Stream for CudaStream {
    type Kernel = Function;

    unsafe fn transfer(
        &mut self,
        direction: Direction,
        host: HostBuffer,
        device: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        let (host, stream) = (host.address.as_ptr(), self.raw());
        // SAFETY: the trait's contract. The driver knows for itself which memory is pinned.
        self.gpu.context.call(|cuda| unsafe {
            match direction {
                Direction::ToDevice => cuda.cuMemcpyHtoDAsync_v2(device.0, host, bytes, stream),
                Direction::ToHost => cuda.cuMemcpyDtoHAsync_v2(host, device.0, bytes, stream),
            }
        })
    }

    unsafe fn copy_from_device(
        &mut self,
        to: DeviceAddr,
        peer: Option<usize>,
        from: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        let (context, stream) = (&self.gpu.context, self.raw());
        let theirs = peer.map(|peer| self.gpu.peer_context(peer)).transpose()?;
        // SAFETY: the trait's contract, and the device holds on to its peer's context.
        context.call(|cuda| unsafe {
            match theirs {
                Some(theirs) => {
                    cuda.cuMemcpyPeerAsync(to.0, context.raw(), from.0, theirs, bytes, stream)
                }
                None => cuda.cuMemcpyAsync(to.0, from.0, bytes, stream),
            }
        })
    }

    unsafe fn fill(&mut self, to: DeviceAddr, value: u8, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        self.gpu
            .context
            .call(|cuda| unsafe { cuda.cuMemsetD8Async(to.0, value, bytes, self.raw()) })
    }

    unsafe fn launch(&mut self, kernel: &Function, launch: &Launch<'_>) -> Result<()> {
        let arguments = kernel.prepare(&self.gpu.context, launch)?;
        let mut bytes = arguments.len();
        let mut buffer: [*mut c_void; 5] = [
            ptr::without_provenance_mut(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT),
            arguments.as_ptr().cast_mut().cast(),
            ptr::without_provenance_mut(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT),
            (&raw mut bytes).cast(),
            ptr::without_provenance_mut(CU_LAUNCH_PARAM_END_AS_INT),
        ];
        let extra = if arguments.is_empty() { ptr::null_mut() } else { buffer.as_mut_ptr() };
        let Grid { teams, threads } = launch.grid;
        // SAFETY: the trait's contract. The driver only reads the arguments, and before it returns.
        self.gpu.context.call(|cuda| unsafe {
            cuda.cuLaunchKernel(
                kernel.raw(),
                teams[0],
                teams[1],
                teams[2],
                threads[0],
                threads[1],
                threads[2],
                launch.dynamic_shared_bytes,
                self.raw(),
                ptr::null_mut(),
                extra,
            )
        })
    }

    fn record(&mut self) -> Result<Box<dyn Event>> {
        let events = &self.gpu.events;
        let anchor = events.clock.anchor(&mut self.anchor, || events.read_clock())?;
        Ok(Box::new(Marker { event: events.record(&self.stream)?, anchor }))
    }

    fn is_idle(&mut self) -> Result<bool> {
        // SAFETY: we own the stream.
        let query = |cuda: &Api| unsafe { cuda.cuStreamQuery(self.raw()) };
        self.gpu.context.attempt(&[CUDA_ERROR_NOT_READY], query)
    }

    /// This is also when the driver prints what kernels gave to `printf`.
    fn wait(&mut self) -> Result<()> {
        self.anchor = None;
        // SAFETY: we own the stream.
        self.gpu.context.call(|cuda| unsafe { cuda.cuStreamSynchronize(self.raw()) })
    }

    fn native_handle(&self) -> usize {
        self.raw().expose_provenance()
    }
}
