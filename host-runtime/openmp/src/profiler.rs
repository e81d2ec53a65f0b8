//! The event stream as a profiler wants it: finished work, with its times.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use ferry_plugin::Timestamp;

use crate::{
    Allocation, Context, Device, Event, KernelLaunch, LoadedImage, Operation, OperationId,
    PerQueue, Tool, attach, lock,
};

/// When a device worked on something, on the host's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    /// When it began.
    pub start: Timestamp,
    /// When it finished.
    pub end: Timestamp,
}

impl Interval {
    /// How long that took.
    #[inline]
    pub fn duration(self) -> Duration {
        Duration::from_nanos(self.end.0.saturating_sub(self.start.0))
    }
}

/// Hooks that every plugin feeds. Each does nothing by default. Any thread may call them, and a
/// completion may come on another thread than its submission. See [`attach_profiler`].
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
///
/// use ferry_runtime::plugin::Timestamp;
/// use ferry_runtime::{Context, Interval, KernelLaunch, Profiler};
///
/// /// Adds up how long kernels wait between their launch and their start.
/// struct Latency(AtomicU64);
///
/// impl Profiler for Latency {
///     type Token = Timestamp;
///
///     fn kernel_submitting(&self, _: &Context, _: &KernelLaunch) -> Timestamp {
///         Timestamp::now()
///     }
///
///     fn kernel_completed(&self, _: &Context, _: &KernelLaunch, ran: Interval, asked: Timestamp) {
///         self.0.fetch_add(ran.start.0.saturating_sub(asked.0), Ordering::Relaxed);
///     }
/// }
///
/// static LATENCY: Latency = Latency(AtomicU64::new(0));
/// ferry_runtime::attach_profiler(&LATENCY);
/// ```
#[expect(unused_variables, reason = "the names document the hooks")]
pub trait Profiler: Sync {
    /// What travels with a kernel or transfer from its submission to its completion. `()` is free.
    type Token: Default + Send;

    /// The device has started.
    fn device_started(&self, device: &'static Device) {}

    /// The process is ending, and the device had started.
    fn device_stopped(&self, device: &'static Device) {}

    /// An image is loaded. Its constructors come next.
    fn image_loaded(&self, device: &'static Device, image: &LoadedImage) {}

    /// The library of an image is gone.
    fn image_unloaded(&self, device: &'static Device, image: &LoadedImage) {}

    /// Memory was taken, from a pool or from the driver. After a failure its address is null.
    fn allocated(&self, context: &Context, block: &Allocation, time: Interval) {}

    /// Memory was given back.
    fn freed(&self, context: &Context, block: &Allocation, time: Interval) {}

    /// A kernel has its grid, and is about to be launched.
    fn kernel_submitting(&self, context: &Context, launch: &KernelLaunch) -> Self::Token {
        Self::Token::default()
    }

    /// A kernel has finished.
    fn kernel_completed(
        &self,
        context: &Context,
        launch: &KernelLaunch,
        time: Interval,
        token: Self::Token,
    ) {
    }

    /// A copy or fill is about to be submitted.
    fn transfer_submitting(&self, context: &Context, transfer: &Operation) -> Self::Token {
        Self::Token::default()
    }

    /// A copy or fill has finished, and its data is in place.
    fn transfer_completed(
        &self,
        context: &Context,
        transfer: &Operation,
        time: Interval,
        token: Self::Token,
    ) {
    }

    /// An event that is neither about an operation nor has a hook above, such as the beginning of a
    /// construct.
    fn other_event(&self, context: &Context, event: &Event<'_>) {}

    /// As [`Tool::on_shutdown`].
    fn shutting_down(&self, failed: bool) {}
}

/// Adds a profiler for the rest of the process, beside any others and any OMPT tool. Until the first
/// is added nothing is timed.
pub fn attach_profiler<P: Profiler>(profiler: &'static P) {
    attach(Box::leak(Box::new(Hooks { profiler, tokens: PerQueue::default() })));
}

struct Hooks<P: Profiler + 'static> {
    profiler: &'static P,
    /// Those of unfinished operations, oldest first.
    tokens: PerQueue<Mutex<Tokens<P::Token>>>,
}

type Tokens<T> = VecDeque<(OperationId, T)>;

impl<P: Profiler> Hooks<P> {
    fn tokens(&self, context: &Context) -> Option<&Mutex<Tokens<P::Token>>> {
        if size_of::<P::Token>() == 0 { None } else { self.tokens.get(context) }
    }

    fn submitting(&self, context: &Context, id: OperationId, operation: &Operation) {
        let token = match operation {
            Operation::Allocate(_) | Operation::Free(_) => return,
            Operation::Launch(launch) => self.profiler.kernel_submitting(context, launch),
            transfer => self.profiler.transfer_submitting(context, transfer),
        };
        if let Some(tokens) = self.tokens(context) {
            lock(tokens).push_back((id, token));
        }
    }

    fn completed(&self, context: &Context, id: OperationId, operation: &Operation, time: Interval) {
        // A queue finishes in order, so earlier tokens are those of operations that failed.
        let token = || {
            let mut tokens = lock(self.tokens(context)?);
            let position = tokens.iter().position(|(other, _)| *other == id)?;
            tokens.drain(..=position).next_back().map(|(_, token)| token)
        };
        let (profiler, token) = (self.profiler, || token().unwrap_or_default());
        match operation {
            Operation::Allocate(block) => profiler.allocated(context, block, time),
            Operation::Free(block) => profiler.freed(context, block, time),
            Operation::Launch(launch) => profiler.kernel_completed(context, launch, time, token()),
            transfer => profiler.transfer_completed(context, transfer, time, token()),
        }
    }
}

impl<P: Profiler> Tool for Hooks<P> {
    fn on_event(&self, context: &Context, event: &Event<'_>) {
        match *event {
            Event::Submitting(id, operation) => self.submitting(context, id, operation),
            Event::Submitted(..) => {}
            Event::Completed { id, operation, start, end } => {
                self.completed(context, id, operation, Interval { start, end });
            }
            Event::DeviceStarted => self.profiler.device_started(context.device),
            Event::DeviceStopped => self.profiler.device_stopped(context.device),
            Event::ImageLoaded(image) => self.profiler.image_loaded(context.device, image),
            Event::ImageUnloaded(image) => self.profiler.image_unloaded(context.device, image),
            _ => self.profiler.other_event(context, event),
        }
    }

    fn wants_timing(&self) -> bool {
        true
    }

    fn on_shutdown(&self, failed: bool) {
        self.profiler.shutting_down(failed);
    }
}
