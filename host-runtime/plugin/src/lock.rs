//! How the runtime takes its locks.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. A panic in the runtime ends the process, so poison carries no information.
#[inline]
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
