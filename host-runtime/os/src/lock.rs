//! How the runtime takes its locks.
//!
//! They are those of `std`, which hold all their state in one word. `parking_lot` queues its waiters
//! in a global table, and so could hand a lock in a forked child to a thread that is not there.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. A panic in the runtime ends the process, so poison carries no information.
#[inline]
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
