//! Running a kernel: a `job` deals teams to the cores of the `pool`; on each, a `worker` switches
//! between fibers as the rules in `team` say.

mod barrier;
mod failure;
mod fiber;
mod job;
mod memory;
mod pool;
mod shuffle;
mod signals;
mod source;
mod stall;
mod team;
mod view;
mod warp;
mod worker;

use std::sync::Arc;

use ferry_plugin::{Error, Launch, Result};

pub use barrier::{Arrival, BARRIERS};
pub use failure::Failure;
pub use view::{Backtrace, Core};
pub use warp::{Exchange, Operation};
pub use worker::{Request, exit_thread, fail, wait, with_job};

use crate::module::LoadedKernel;
use job::Job;

/// Runs a kernel to its end.
///
/// # Safety
/// The arguments suit the kernel.
pub unsafe fn launch(kernel: Arc<LoadedKernel>, launch: &Launch<'_>) -> Result<()> {
    check(&kernel, launch)?;
    let job = Arc::new(Job::new(kernel, launch));
    pool::invite(&job, job.cores - 1);
    worker::take_part(&job);
    let outcome = job.outcome();
    pool::withdraw(&job);
    job.monitors.iter().for_each(|monitor| monitor.on_end(outcome.is_err()));
    outcome
}

/// What `KernelLimits` cannot express.
fn check(kernel: &LoadedKernel, launch: &Launch<'_>) -> Result<()> {
    let (card, about, grid) = (&kernel.library.manifest.card, &kernel.about, launch.grid);
    let refuse = |what: String| Err(Error::Unsupported(format!("cannot launch a kernel {what}")));
    let extents = [
        ("threads", grid.threads, card.team_extents()),
        ("teams", grid.teams, card.grid_extents()),
    ];
    for (what, wanted, most) in extents {
        if wanted.iter().zip(most).any(|(wanted, most)| !(1..=most).contains(wanted)) {
            return refuse(format!("with {wanted:?} {what}: {} allows {most:?}", card.name()));
        }
    }
    let threads: u32 = grid.threads.iter().product();
    if threads > about.max_threads {
        return refuse(format!("with {threads} threads: it allows {}", about.max_threads));
    }
    if grid.teams.iter().map(|&it| u128::from(it)).product::<u128>() > i64::MAX as u128 {
        return refuse(format!("with {:?} teams: they cannot be counted", grid.teams));
    }
    let shared = about.shared_bytes + u64::from(launch.dynamic_shared_bytes);
    if shared > card.shared_bytes() {
        let (card, most) = (card.name(), card.shared_bytes());
        return refuse(format!("with {shared} bytes of shared memory: {card} has {most}"));
    }
    if launch.arguments.len() < about.argument_bytes {
        let (given, wanted) = (launch.arguments.len(), about.argument_bytes);
        return refuse(format!("with {given} bytes of arguments: it takes {wanted}"));
    }
    Ok(())
}
