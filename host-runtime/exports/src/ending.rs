//! Which thread is ending the process.

use std::sync::atomic::{AtomicI32, Ordering};

/// The one that was first to `exit`, or to meet a fatal error.
static ENDING_THREAD: AtomicI32 = AtomicI32::new(0);

/// Notes that this thread is ending the process, and tells whether no other was first.
pub fn claim() -> bool {
    // SAFETY: `gettid` only answers.
    let own = unsafe { libc::gettid() };
    let earlier = ENDING_THREAD.compare_exchange(0, own, Ordering::AcqRel, Ordering::Acquire);
    earlier.is_ok() || earlier == Err(own)
}

/// Whether any thread is ending the process.
#[inline]
pub fn has_begun() -> bool {
    ENDING_THREAD.load(Ordering::Acquire) != 0
}

/// Whether some other thread is ending the process.
#[inline]
pub fn is_claimed_by_another() -> bool {
    has_begun() && !claim()
}
