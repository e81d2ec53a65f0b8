//! Events: points in a stream that the host or another stream can wait for.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Mutex;

use ferry_core::{Device, Stream, StreamEvent, Timeline};
use ferry_os::lock;
use ferry_runtime::plugin::Timestamp;

use super::streams::{self, GpuStream, follows};
use super::{Call, Out, Outcome, Status, devices, require, status};

/// A `cudaEvent_t` or `hipEvent_t`. None is given out twice, so that a stale one is noticed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
struct Handle(usize);

const WITHOUT_TIMING: u32 = 2;
/// Those of both vendors, and the two with which HIP chooses how far a release reaches.
const FLAGS: [u32; 2] = [0x7, 0xc000_0007];

#[derive(Clone)]
struct GpuEvent {
    device: &'static Device,
    is_timed: bool,
    latest: Option<(StreamEvent, GpuStream)>,
}

/// With the latest handle.
static EVENTS: Mutex<(BTreeMap<Handle, GpuEvent>, usize)> = Mutex::new((BTreeMap::new(), 0));

fn find(call: Call, handle: Handle) -> Outcome<GpuEvent> {
    devices::current(call)?;
    lock(&EVENTS).0.get(&handle).cloned().ok_or(Status::INVALID_HANDLE)
}

impl GpuEvent {
    /// When its stream passed it, if it was recorded.
    fn wait(&self) -> Outcome<Option<Timestamp>> {
        let Some((event, stream)) = &self.latest else { return Ok(None) };
        // The stream knows which kernel has failed, and what the kernels have printed.
        stream.wait()?;
        status::check_sticky()?;
        Ok(Some(event.wait()?))
    }
}

pub fn forget_all(device: &Device) {
    lock(&EVENTS).0.retain(|_, it| !ptr::eq(it.device, device));
}

calls! {
    [cudaEventCreate hipEventCreate]
    fn event_create(call, handle: Out<Handle>) {
        event_create_with_flags(call, handle, 0)
    }

    [cudaEventCreateWithFlags hipEventCreateWithFlags]
    fn event_create_with_flags(call, handle: Out<Handle>, flags: u32) {
        handle.required()?;
        require(flags & !FLAGS[usize::from(call.is_hip())] == 0, Status::INVALID_VALUE)?;
        let (device, is_timed) = (devices::current(call)?, flags & WITHOUT_TIMING == 0);
        let (events, latest) = &mut *lock(&EVENTS);
        *latest += 1;
        events.insert(Handle(*latest), GpuEvent { device, is_timed, latest: None });
        handle.set(Handle(*latest))
    }

    [cudaEventDestroy hipEventDestroy]
    fn event_destroy(call, handle: Handle) {
        let event = find(call, handle)?;
        lock(&EVENTS).0.remove(&handle);
        follows(event.device, Timeline::Event(handle.0), Timeline::Host);
        Ok(())
    }

    [cudaEventRecord cudaEventRecord_ptsz hipEventRecord]
    fn event_record(call, handle: Handle, stream: streams::Handle) {
        let (event, stream) = (find(call, handle)?, GpuStream::of(call, stream)?);
        require(ptr::eq(event.device, stream.device), Status::INVALID_HANDLE)?;
        let point = stream.submit(call, Stream::record)?;
        follows(event.device, Timeline::Event(handle.0), stream.timeline);
        lock(&EVENTS).0.insert(handle, GpuEvent { latest: Some((point, stream)), ..event });
        Ok(())
    }

    /// The one flag is for the capture of graphs.
    [cudaEventRecordWithFlags cudaEventRecordWithFlags_ptsz]
    fn event_record_with_flags(call, handle: Handle, stream: streams::Handle, flags: u32) {
        require(flags == 0, Status::INVALID_VALUE).and_then(|()| event_record(call, handle, stream))
    }

    /// A query waits too, so it never says that the event is not ready.
    [cudaEventSynchronize cudaEventQuery hipEventSynchronize hipEventQuery]
    fn event_synchronize(call, handle: Handle) {
        let event = find(call, handle)?;
        follows(event.device, Timeline::Host, Timeline::Event(handle.0));
        event.wait().map(drop)
    }

    [cudaEventElapsedTime cudaEventElapsedTime_v2 hipEventElapsedTime]
    fn event_elapsed_time(call, milliseconds: Out<f32>, start: Handle, end: Handle) {
        let time = |handle| {
            let event = find(call, handle)?;
            let time = event.wait()?.filter(|_| event.is_timed).ok_or(Status::INVALID_HANDLE)?;
            follows(event.device, Timeline::Host, Timeline::Event(handle.0));
            Outcome::Ok(time.0.cast_signed())
        };
        milliseconds.set(((time(end)? - time(start)?) as f64 / 1e6) as f32)
    }

    [cudaStreamWaitEvent cudaStreamWaitEvent_ptsz hipStreamWaitEvent]
    fn stream_wait_event(call, stream: streams::Handle, handle: Handle, flags: u32) {
        let (event, stream) = (find(call, handle)?, GpuStream::of(call, stream)?);
        require(flags == 0, Status::INVALID_VALUE)?;
        let Some((point, _)) = &event.latest else { return Ok(()) };
        follows(stream.device, stream.timeline, Timeline::Event(handle.0));
        stream.submit(call, |it| it.wait_for(point))
    }
}
