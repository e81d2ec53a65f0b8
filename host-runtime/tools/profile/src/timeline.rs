//! The profiler that feeds the timeline.

use std::mem;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use ferry_counters::Counter;
use ferry_runtime::mapping::{SourceLocation, Variable};
use ferry_runtime::plugin::{MemoryKind, Timestamp};
use ferry_runtime::{
    Allocation, Context, Device, Event, Interval, KernelLaunch, LoadedImage, Operation, PerQueue,
    Profiler, Purpose,
};
use ferry_settings::stderr;
use serde_json::json;

use crate::line::Line;
use crate::lock;
use crate::writer::{Subject, Writer};

/// How many forks lie between the first process and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

pub struct Timeline {
    pattern: PathBuf,
    has_evidence: bool,
    counter: Option<&'static Counter>,
    /// The host's time in a construct is left out below this many nanoseconds. It is taken only on
    /// request, since reading the clock is the largest cost of an event.
    granularity: Option<u64>,
    output: Mutex<Output>,
    queues: PerQueue<Queue>,
}

struct Output {
    forks: u32,
    writer: Option<Writer>,
}

#[derive(Default)]
struct Queue {
    construct_began: AtomicU64,
    last_kernel: [AtomicU64; 2],
}

impl Timeline {
    pub fn start(
        pattern: PathBuf,
        granularity: Option<u64>,
        has_evidence: bool,
        counter: Option<&'static Counter>,
    ) -> Result<Self, String> {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
        }
        let writer = Some(Writer::create(&pattern, has_evidence)?);
        // SAFETY: the handler is a function of a library that is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        let output = Mutex::new(Output { forks: FORKS.load(Relaxed), writer });
        Ok(Self {
            pattern,
            has_evidence,
            counter,
            granularity,
            output,
            queues: PerQueue::default(),
        })
    }

    /// A forked child leaves its parent's file alone, and starts its own with its first event.
    #[inline]
    pub fn write(&self, event: impl FnOnce(&mut Writer)) {
        let (mut output, forks) = (lock(&self.output), FORKS.load(Relaxed));
        if output.forks != forks {
            self.start_again(&mut output, forks);
        }
        if let Some(writer) = &mut output.writer {
            event(writer);
        }
    }

    #[cold]
    fn start_again(&self, output: &mut Output, forks: u32) {
        let writer = Writer::create(&self.pattern, self.has_evidence).map_err(stderr::warn);
        // The parent's writer may wait for a thread that this process lacks. Its lock also keeps
        // our own children from taking the parent's file, once that has ended.
        mem::forget(mem::replace(output, Output { forks, writer: writer.ok() }));
    }

    /// Writes a kernel, with any arguments that `more` adds.
    #[inline]
    pub fn kernel(
        &self,
        context: &Context,
        launch: &KernelLaunch,
        time: Interval,
        more: impl FnOnce(&mut Line),
    ) {
        if let Some(Queue { last_kernel: [start, end], .. }) = self.queues.get(context) {
            start.store(time.start.0, Relaxed);
            end.store(time.end.0, Relaxed);
        }
        self.write(|writer| writer.kernel(context, launch, time, more));
        if let Some((counter, counted)) = self.counter.and_then(|it| Some((it, it.take(launch)?))) {
            self.write(|writer| writer.count(context, launch, |sum| sum.add(counter, counted)));
        }
    }

    /// Writes a copy or fill that `location` asked for, with any arguments that `more` adds.
    #[inline]
    pub fn transfer(
        &self,
        context: &Context,
        location: &'static SourceLocation,
        operation: &Operation,
        time: Interval,
        more: impl FnOnce(&mut Line),
    ) {
        let explicit = |what, bytes| (what, bytes, Purpose::Explicit, Variable::UNKNOWN);
        let (what, bytes, purpose, variable) = match *operation {
            Operation::CopyToDevice(it) => ("to-device", it.bytes, it.purpose, it.written_as),
            Operation::CopyToHost(it) => ("to-host", it.bytes, it.purpose, it.written_as),
            Operation::CopyBetween { bytes, .. } => explicit("device-to-device", bytes),
            Operation::Fill { bytes, .. } => explicit("fill", bytes),
            _ => return,
        };
        let subject = Subject { what, purpose: Some(purpose), variable, location };
        let arguments = |line: &mut Line| more(line.argument("bytes", bytes as u64));
        self.write(|writer| writer.copy(context, subject, time, arguments));
    }

    #[inline]
    fn count(&self, context: &Context, block: &Allocation, sign: i64, time: Interval) {
        if !block.address.is_null() && block.kind != MemoryKind::Host {
            self.write(|writer| writer.memory(context.device, sign * block.bytes as i64, time.end));
        }
    }
}

impl Profiler for Timeline {
    type Token = ();

    fn device_started(&self, device: &'static Device) {
        let about = [
            ("device", json!(device.number())),
            ("plugin", json!(device.kind().name())),
            ("name", json!(device.info().name)),
        ];
        self.write(|writer| writer.milestone("device started", &about));
    }

    fn image_loaded(&self, device: &'static Device, image: &LoadedImage) {
        let about = [("device", json!(device.number())), ("bytes", json!(image.bytes().len()))];
        self.write(|writer| writer.milestone("image loaded", &about));
    }

    fn allocated(&self, context: &Context, block: &Allocation, time: Interval) {
        self.count(context, block, 1, time);
    }

    fn freed(&self, context: &Context, block: &Allocation, time: Interval) {
        self.count(context, block, -1, time);
    }

    fn kernel_completed(&self, context: &Context, launch: &KernelLaunch, time: Interval, (): ()) {
        self.kernel(context, launch, time, |_| {});
    }

    fn transfer_completed(&self, context: &Context, transfer: &Operation, time: Interval, (): ()) {
        self.transfer(context, context.location(), transfer, time, |_| {});
    }

    fn other_event(&self, context: &Context, event: &Event<'_>) {
        if self.granularity.is_none() && !matches!(event, Event::DeviceTrace(_)) {
            return;
        }
        let Some(queue) = self.queues.get(context) else { return };
        match event {
            Event::ConstructBegin(_) => queue.construct_began.store(Timestamp::now().0, Relaxed),
            Event::ConstructEnd => {
                let (start, end) =
                    (Timestamp(queue.construct_began.load(Relaxed)), Timestamp::now());
                if Some(end.0 - start.0) >= self.granularity {
                    self.write(|writer| writer.construct(context, Interval { start, end }));
                }
            }
            Event::DeviceTrace(spans) => {
                let [start, end] =
                    queue.last_kernel.each_ref().map(|it| Timestamp(it.load(Relaxed)));
                self.write(|writer| writer.trace(context, spans, Interval { start, end }));
            }
            _ => {}
        }
    }

    fn shutting_down(&self, failed: bool) {
        let mut output = lock(&self.output);
        let is_own = output.forks == FORKS.load(Relaxed);
        if let Some(writer) = output.writer.as_mut().filter(|_| is_own) {
            writer.flush_counts();
            writer.milestone("exit", &[("failed", json!(failed))]);
            writer.finish();
        }
    }
}
