//! The way in to every export.

use std::panic::{self, AssertUnwindSafe};

use crate::{fatal, fork, registrations};

/// Runs the body of an export, with no panic getting out and no `fork` getting in.
#[inline]
pub fn enter<T>(body: impl FnOnce() -> T) -> T {
    let Ok(visit) = fork::arrive() else {
        fatal::abort(
            "this process was forked while another thread was offloading, so it cannot offload\n\
             help: fork when no target region is running, or call exec in the child",
        );
    };
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        if visit.is_some() {
            registrations::forget_closed_libraries();
        }
        body()
    }));
    drop(visit);
    outcome.unwrap_or_else(|_| fatal::abort("Ferry has a bug; please report the message above"))
}
