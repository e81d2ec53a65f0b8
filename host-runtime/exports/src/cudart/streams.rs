//! Streams, the rules of the default stream, and functions of the host among their work.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::{Arc, Mutex};

use ferry_core::{Device, Event, Lease, Stream, Timeline};
use ferry_os::lock;

use super::{Call, Out, Outcome, Status, devices, require, status};
use crate::interop;

/// A `cudaStream_t` or `hipStream_t`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Handle(pub usize);

impl Handle {
    pub const DEFAULT: Self = Self(0);
    const LEGACY: Self = Self(1);
    const PER_THREAD: Self = Self(2);
}

const NON_BLOCKING: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A device's default stream. It and the blocking streams wait for each other.
    Legacy,
    Blocking,
    NonBlocking,
}

/// A stream as the program knows it.
#[derive(Clone)]
pub struct GpuStream {
    pub device: &'static Device,
    pub timeline: Timeline,
    kind: Kind,
    stream: Arc<Mutex<Stream>>,
}

static STREAMS: Mutex<BTreeMap<Handle, GpuStream>> = Mutex::new(BTreeMap::new());

/// A thread's own default streams, by device number.
struct PerThread(RefCell<BTreeMap<usize, Handle>>);

thread_local! {
    static PER_THREAD: PerThread = const { PerThread(RefCell::new(BTreeMap::new())) };
}

impl Drop for PerThread {
    fn drop(&mut self) {
        self.0.take().into_values().for_each(|handle| _ = destroy(handle));
    }
}

fn create(
    streams: &mut BTreeMap<Handle, GpuStream>,
    device: &'static Device,
    kind: Kind,
) -> Outcome<Handle> {
    let (stream, handle) = interop::publish(Stream::new(device)?);
    streams.insert(Handle(handle), GpuStream::new(stream, kind));
    Ok(Handle(handle))
}

fn destroy(handle: Handle) -> Outcome {
    let stream = lock(&STREAMS).remove(&handle).ok_or(Status::INVALID_HANDLE)?;
    // Its work still comes before the default stream's next.
    for legacy in stream.partners() {
        follows(stream.device, legacy.timeline, stream.timeline);
    }
    stream.wait()
}

pub fn follows(device: &'static Device, later: Timeline, earlier: Timeline) {
    device.notify(|| Event::Follows { later, earlier });
}

impl GpuStream {
    fn new(stream: Arc<Mutex<Stream>>, kind: Kind) -> Self {
        let (device, timeline) = {
            let stream = lock(&stream);
            (stream.device(), stream.timeline())
        };
        Self { device, timeline, kind, stream }
    }

    /// The stream for `handle`, which may be that of an OpenMP interop object.
    pub fn of(call: Call, handle: Handle) -> Outcome<Self> {
        let (device, mut streams) = (devices::current(call)?, lock(&STREAMS));
        let is_per_thread = call.0.ends_with("_ptsz") || call.0.ends_with("_ptds");
        let handle = match handle {
            Handle::DEFAULT if is_per_thread => Handle::PER_THREAD,
            Handle::DEFAULT => Handle::LEGACY,
            other => other,
        };
        let own = || PER_THREAD.try_with(|it| it.0.borrow().get(&device.number()).copied());
        let is_legacy = |it: &GpuStream| it.kind == Kind::Legacy && ptr::eq(it.device, device);
        let handle = match handle {
            Handle::LEGACY => match streams.iter().find(|it| is_legacy(it.1)) {
                Some((&handle, _)) => handle,
                None => create(&mut streams, device, Kind::Legacy)?,
            },
            Handle::PER_THREAD => {
                match own().ok().flatten().filter(|it| streams.contains_key(it)) {
                    Some(handle) => handle,
                    None => {
                        let handle = create(&mut streams, device, Kind::Blocking)?;
                        _ = PER_THREAD
                            .try_with(|it| it.0.borrow_mut().insert(device.number(), handle));
                        handle
                    }
                }
            }
            other => other,
        };
        let known = streams.get(&handle).cloned();
        drop(streams);
        let foreign = || Some(Self::new(interop::find_stream(handle.0)?, Kind::NonBlocking));
        known.or_else(foreign).ok_or(Status::INVALID_HANDLE)
    }

    /// The streams whose work so far comes before this one's next.
    fn partners(&self) -> Vec<Self> {
        let other = match self.kind {
            Kind::Legacy => Kind::Blocking,
            Kind::Blocking => Kind::Legacy,
            Kind::NonBlocking => return Vec::new(),
        };
        let is_partner = |it: &&Self| it.kind == other && ptr::eq(it.device, self.device);
        lock(&STREAMS).values().filter(is_partner).cloned().collect()
    }

    /// Does `work` on the stream, as its next.
    pub fn submit<T>(
        &self,
        call: Call,
        work: impl FnOnce(&mut Stream) -> ferry_core::Result<T>,
    ) -> Outcome<T> {
        for earlier in self.partners() {
            earlier.wait()?;
            follows(self.device, self.timeline, earlier.timeline);
        }
        let mut stream = lock(&self.stream);
        // A tool may want the device to serve one thread at a time.
        let _turn = Lease::take(self.device)?;
        let outer = stream.context.api.replace(call.api());
        let outcome = work(&mut stream);
        stream.context.api = outer;
        Ok(outcome?)
    }

    /// Waits for its work, which the program cannot count on.
    pub fn wait(&self) -> Outcome {
        Ok(lock(&self.stream).wait()?)
    }

    /// Waits for its work, as the program has asked.
    pub fn synchronize(&self, call: Call) -> Outcome {
        self.submit(call, Stream::synchronize).and_then(|()| status::check_sticky())
    }

    /// Runs `function` of the host as its next work.
    fn run_on_host(&self, call: Call, function: impl FnOnce()) -> Outcome {
        self.submit(call, Stream::wait)?;
        let timeline = self.timeline;
        self.device.notify(|| Event::HostFunction(Some(timeline)));
        function();
        self.device.notify(|| Event::HostFunction(None));
        Ok(())
    }
}

/// Waits for all streams of `device`, which the program cannot count on.
pub fn drain(device: &Device) -> Outcome {
    let wait = |stream: Arc<Mutex<Stream>>| {
        let mut stream = lock(&stream);
        if ptr::eq(stream.device(), device) { stream.wait() } else { Ok(()) }
    };
    Ok(interop::streams().into_iter().try_for_each(wait)?)
}

pub fn synchronize_device(device: &'static Device) -> Outcome {
    follows(device, Timeline::Host, Timeline::Device(device.number()));
    drain(device)
}

pub fn forget_all(device: &Device) {
    lock(&STREAMS).retain(|_, it| !ptr::eq(it.device, device));
}

type HostFunction = unsafe extern "C" fn(*mut c_void);
type Callback = unsafe extern "C" fn(Handle, Status, *mut c_void);

calls! {
    [cudaStreamCreate hipStreamCreate]
    fn stream_create(call, handle: Out<Handle>) {
        stream_create_with_flags(call, handle, 0)
    }

    [cudaStreamCreateWithFlags hipStreamCreateWithFlags]
    fn stream_create_with_flags(call, handle: Out<Handle>, flags: u32) {
        handle.required().and(require(flags <= NON_BLOCKING, Status::INVALID_VALUE))?;
        let kind = if flags == NON_BLOCKING { Kind::NonBlocking } else { Kind::Blocking };
        let device = devices::current(call)?;
        handle.set(create(&mut lock(&STREAMS), device, kind)?)
    }

    /// A priority is clamped to the device's range, which holds only 0.
    [cudaStreamCreateWithPriority hipStreamCreateWithPriority]
    fn stream_create_with_priority(call, handle: Out<Handle>, flags: u32, _priority: c_int) {
        stream_create_with_flags(call, handle, flags)
    }

    [cudaDeviceGetStreamPriorityRange hipDeviceGetStreamPriorityRange]
    fn device_get_stream_priority_range(call, least: Out<c_int>, greatest: Out<c_int>) {
        // Either may be null.
        _ = (least.set(0), greatest.set(0));
        devices::current(call).map(drop)
    }

    [cudaStreamGetPriority cudaStreamGetPriority_ptsz hipStreamGetPriority]
    fn stream_get_priority(call, handle: Handle, priority: Out<c_int>) {
        GpuStream::of(call, handle).and_then(|_| priority.set(0))
    }

    [cudaStreamGetFlags cudaStreamGetFlags_ptsz hipStreamGetFlags]
    fn stream_get_flags(call, handle: Handle, flags: Out<u32>) {
        flags.set((GpuStream::of(call, handle)?.kind == Kind::NonBlocking).into())
    }

    [cudaStreamGetDevice cudaStreamGetDevice_ptsz]
    fn stream_get_device(call, handle: Handle, ordinal: Out<c_int>) {
        ordinal.set(devices::ordinal(call, GpuStream::of(call, handle)?.device)?)
    }

    /// There are no graphs to capture into.
    [cudaStreamIsCapturing cudaStreamIsCapturing_ptsz hipStreamIsCapturing]
    fn stream_is_capturing(call, handle: Handle, is_capturing: Out<c_int>) {
        GpuStream::of(call, handle).and_then(|_| is_capturing.set(0))
    }

    [cudaStreamDestroy hipStreamDestroy]
    fn stream_destroy(call, handle: Handle) {
        devices::current(call).and_then(|_| destroy(handle))
    }

    [cudaStreamSynchronize cudaStreamSynchronize_ptsz hipStreamSynchronize]
    fn stream_synchronize(call, handle: Handle) {
        GpuStream::of(call, handle)?.synchronize(call)
    }

    [cudaStreamQuery cudaStreamQuery_ptsz hipStreamQuery]
    fn stream_query(call, handle: Handle) {
        let stream = GpuStream::of(call, handle)?;
        let is_idle = stream.partners().iter().chain([&stream]).all(|it| lock(&it.stream).is_idle());
        require(is_idle, Status::NOT_READY).and_then(|()| stream.synchronize(call))
    }

    [cudaLaunchHostFunc cudaLaunchHostFunc_ptsz]
    fn launch_host_func(call, handle: Handle, function: Option<HostFunction>, data: *mut c_void) {
        let function = function.ok_or(Status::INVALID_VALUE)?;
        // SAFETY: the program has given the function with its argument.
        GpuStream::of(call, handle)?.run_on_host(call, || unsafe { function(data) })
    }

    [cudaStreamAddCallback cudaStreamAddCallback_ptsz hipStreamAddCallback]
    fn stream_add_callback(call, handle: Handle, function: Option<Callback>, data: *mut c_void, flags: u32) {
        let function = function.filter(|_| flags == 0).ok_or(Status::INVALID_VALUE)?;
        // SAFETY: the program has given the function with its argument.
        GpuStream::of(call, handle)?.run_on_host(call, || unsafe { function(handle, Status::SUCCESS, data) })
    }
}
