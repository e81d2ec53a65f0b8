//! The primitives that threads meet on. Unit tests swap in `shuttle`'s, to explore interleavings.

use std::sync::PoisonError;
#[cfg(not(test))]
pub(crate) use std::sync::{Mutex, MutexGuard, atomic};

#[cfg(test)]
pub(crate) use shuttle::sync::{Mutex, MutexGuard, atomic};

/// Nothing that can panic runs under these locks, so poison carries no information.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for another thread's copy, which may take nanoseconds or seconds.
#[derive(Default)]
pub(crate) struct Backoff {
    pauses: u32,
}

impl Backoff {
    #[cold]
    pub(crate) fn pause(&mut self) {
        const PAUSES_BEFORE_SLEEPING: u32 = 100;
        self.pauses = self.pauses.saturating_add(1);
        #[cfg(test)]
        use shuttle::thread;
        #[cfg(not(test))]
        use std::thread;
        if self.pauses > PAUSES_BEFORE_SLEEPING {
            thread::sleep(std::time::Duration::from_micros(50));
        }
        thread::yield_now();
    }
}
