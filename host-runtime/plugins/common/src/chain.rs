//! Order for drivers whose operations wait only for the signals they are given.

use std::collections::VecDeque;
use std::sync::Arc;

use ferry_plugin::Result;

/// Finished steps are looked for once a chain is this long, so a short one costs no queries.
const TRIM_LENGTH: usize = 16;

/// A chain this long waits for its older half. Each step holds one of the driver's signals, and a deep
/// copy can submit millions of them faster than the device finishes them.
const MOST_STEPS: usize = 256;

/// One submitted operation. It owns its completion signal, and whatever else the device reads for it.
pub trait Step {
    /// Whether it has finished, without waiting.
    fn is_done(&self) -> Result<bool>;

    /// Waits until it has finished.
    fn wait(&self) -> Result<()>;
}

/// Operations of which each waits for the one before.
///
/// Invariant: a step is let go only when the *next* has finished. Until then the device may still
/// be watching its signal, and would hang if that were reset for another use.
pub struct Chain<S>(VecDeque<Arc<S>>);

impl<S> Default for Chain<S> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<S: Step> Chain<S> {
    /// Adds the step that `submit` starts. That must make it wait for the step it is given.
    pub fn append(&mut self, submit: impl FnOnce(Option<&S>) -> Result<S>) -> Result<&Arc<S>> {
        if self.0.len() >= MOST_STEPS {
            self.0[MOST_STEPS / 2].wait()?;
        }
        while self.0.len() >= TRIM_LENGTH && self.0[1].is_done()? {
            self.0.pop_front();
        }
        let step = submit(self.0.back().map(Arc::as_ref))?;
        Ok(self.0.push_back_mut(Arc::new(step)))
    }

    /// Whether every step has finished.
    pub fn is_idle(&self) -> Result<bool> {
        self.0.back().map_or(Ok(true), |last| last.is_done())
    }

    /// Waits for every step, and lets them go.
    pub fn wait(&mut self) -> Result<()> {
        if let Some(last) = self.0.back() {
            last.wait()?;
        }
        self.0.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Its number, and how many have finished. The device works only while it is waited for.
    struct Lazy<'a>(usize, &'a Cell<usize>);

    impl Step for Lazy<'_> {
        fn is_done(&self) -> Result<bool> {
            Ok(self.0 < self.1.get())
        }

        fn wait(&self) -> Result<()> {
            self.1.set(self.1.get().max(self.0 + 1));
            Ok(())
        }
    }

    #[test]
    fn a_slow_device_keeps_the_chain_short_but_never_idle() {
        let (finished, mut chain) = (Cell::new(0), Chain::default());
        for number in 0..10 * MOST_STEPS {
            chain.append(|_| Ok(Lazy(number, &finished))).unwrap();
            assert!(chain.0.len() <= MOST_STEPS);
            assert!(finished.get() == 0 || number - finished.get() >= MOST_STEPS / 4);
        }
    }
}
