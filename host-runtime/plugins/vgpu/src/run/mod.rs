//! Running a kernel: a `job` deals teams to the cores of the `pool`; on each, a `worker` keeps the
//! books of one `team` at a time, and `threads` switches between its fibers, unless the kernel is `split`.

mod barrier;
mod job;
mod pool;
mod report;
mod shuffle;
mod source;
mod split;
mod stall;
mod team;
mod threads;
mod warp;
mod worker;

use std::sync::Arc;

use ferry_plugin::{Launch, Result};

pub use barrier::{Arrival, BARRIERS, Group};
pub use split::note_place;
pub use team::TURN_LENGTH;
pub use threads::{exit_thread, wait, with_job};
pub use warp::{Exchange, Operation, all_have, bits};
pub use worker::Request;

use crate::kernel::LoadedKernel;
use job::Job;

/// Runs a kernel to its end.
///
/// # Safety
/// The arguments suit the kernel.
pub unsafe fn launch(kernel: Arc<LoadedKernel>, launch: &Launch<'_>) -> Result<()> {
    kernel.check(launch)?;
    let job = Arc::new(Job::new(kernel, launch));
    pool::invite(&job, job.cores - 1);
    threads::take_part(&job);
    let outcome = job.outcome();
    pool::withdraw(&job);
    job.subscribers.iter().for_each(|it| it.on_end(outcome.is_err()));
    outcome
}
