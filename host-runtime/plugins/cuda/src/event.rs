//! Points in a stream, and their times.

use std::sync::Arc;

use ferry_plugin::{Event, Result, Timestamp};
use ferry_plugin_common::{Anchor, Calls, Clock, Lease, Pool};

use crate::api::*;
use crate::context::Context;
use crate::owned::Owned;

/// CUDA tells only the time between two events, so its clock is read by passing one.
type Reading = Lease<Owned<CUevent>>;

/// What a stream keeps for [`Clock::anchor`].
pub type HeldAnchor = Option<Arc<Anchor<Reading>>>;

/// The events of one device.
pub struct Events {
    context: Arc<Context>,
    idle: Pool<Owned<CUevent>>,
    clock: Clock<Reading>,
    /// Always empty, so that an event passes through it at once.
    clock_stream: Pool<Owned<CUstream>>,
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

    /// The point after all work that `stream` has been given.
    pub fn mark(&self, stream: &Owned<CUstream>, held: &mut HeldAnchor) -> Result<Box<dyn Event>> {
        let anchor = self.clock.anchor(held, || self.read_clock())?;
        Ok(Box::new(Marker { event: self.record(stream)?, anchor }))
    }

    fn record(&self, stream: &Owned<CUstream>) -> Result<Lease<Owned<CUevent>>> {
        let event = self.idle.take(|| Owned::event(&self.context))?;
        // SAFETY: both are live, and of this context.
        self.context.call(|cuda| unsafe { cuda.cuEventRecord(event.raw(), stream.raw()) })?;
        Ok(event)
    }

    fn read_clock(&self) -> Result<Reading> {
        let stream = self.clock_stream.take(|| Owned::stream(&self.context))?;
        let event = self.record(&stream)?;
        event.wait()?;
        Ok(event)
    }
}

struct Marker {
    event: Lease<Owned<CUevent>>,
    anchor: Arc<Anchor<Reading>>,
}

impl Event for Marker {
    fn wait(&self) -> Result<()> {
        self.event.wait()
    }

    fn time(&self) -> Result<Timestamp> {
        self.event.wait()?;
        let (start, end) = (self.anchor.reading.raw(), self.event.raw());
        // SAFETY: `out` is writable, and both events have been passed.
        let milliseconds = self
            .event
            .context
            .get(|cuda, out| unsafe { cuda.cuEventElapsedTime(out, start, end) })?;
        Ok(self.anchor.after(f64::from(milliseconds) * 1e6))
    }
}
