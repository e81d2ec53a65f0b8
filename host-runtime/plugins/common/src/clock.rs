//! Device times on the host's clock.

use std::sync::{Arc, Mutex};

use ferry_plugin::{Event, Result, Timestamp};

use crate::{Step, lock};

/// The two clocks drift apart by some microseconds a second, and CUDA gives intervals as `f32`, so
/// a reading serves only for this many nanoseconds.
const LIFETIME: u64 = 1_000_000_000;

/// Readings taken to find one that no interruption has stretched.
const ATTEMPTS: usize = 3;

/// A reading of the device's clock, and when it was taken.
pub struct Anchor<R> {
    /// What the device said.
    pub reading: R,
    host: Timestamp,
}

impl<R> Anchor<R> {
    /// The host's time `nanoseconds` after the reading.
    pub fn after(&self, nanoseconds: f64) -> Timestamp {
        Timestamp(self.host.0.saturating_add_signed(nanoseconds as i64))
    }

    /// Returns the anchor, and by how many nanoseconds it may be off.
    fn take(read: &mut impl FnMut() -> Result<R>) -> Result<(Self, u64)> {
        let before = Timestamp::now();
        let reading = read()?;
        let error = (Timestamp::now().0 - before.0) / 2;
        Ok((Self { reading, host: Timestamp(before.0 + error) }, error))
    }
}

impl<R: Send + Sync + 'static> Anchor<R> {
    /// The event that is the end of `step`. Once that has finished, `nanoseconds` tells how long
    /// after the reading it was.
    pub fn marker<S: Step + Send + Sync + 'static>(
        self: Arc<Self>,
        step: &Arc<S>,
        nanoseconds: impl Fn(&S, &R) -> Result<f64> + Send + Sync + 'static,
    ) -> Box<dyn Event> {
        Box::new(Marker { step: Arc::clone(step), anchor: self, nanoseconds })
    }
}

struct Marker<S, R, F> {
    step: Arc<S>,
    anchor: Arc<Anchor<R>>,
    nanoseconds: F,
}

impl<S, R, F> Event for Marker<S, R, F>
where
    S: Step + Send + Sync,
    R: Send + Sync,
    F: Fn(&S, &R) -> Result<f64> + Send + Sync,
{
    fn wait(&self) -> Result<()> {
        self.step.wait()
    }

    fn time(&self) -> Result<Timestamp> {
        self.step.wait()?;
        Ok(self.anchor.after((self.nanoseconds)(&self.step, &self.anchor.reading)?))
    }
}

/// Keeps a recent [`Anchor`] for one device.
pub struct Clock<R>(Mutex<Option<Arc<Anchor<R>>>>);

impl<R> Default for Clock<R> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<R> Clock<R> {
    /// The anchor for an event recorded now; `read` reads the device's clock.
    ///
    /// `held` belongs to the stream, which empties it when it has been waited for. So the two ends of
    /// an interval share an anchor, and its error cancels.
    pub fn anchor(
        &self,
        held: &mut Option<Arc<Anchor<R>>>,
        mut read: impl FnMut() -> Result<R>,
    ) -> Result<Arc<Anchor<R>>> {
        if let Some(anchor) = held {
            return Ok(Arc::clone(anchor));
        }
        let mut latest = lock(&self.0);
        let anchor = match &*latest {
            Some(anchor) if Timestamp::now().0 - anchor.host.0 < LIFETIME => anchor,
            _ => {
                let mut best = Anchor::take(&mut read)?;
                for _ in 1..ATTEMPTS {
                    let next = Anchor::take(&mut read)?;
                    if next.1 < best.1 {
                        best = next;
                    }
                }
                latest.insert(Arc::new(best.0))
            }
        };
        Ok(Arc::clone(held.insert(Arc::clone(anchor))))
    }
}
