//! The process that runs the kernel. It reads a grid from each line of stdin, and answers in JSON.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::process::ExitCode;

use anyhow::Result;
use ferry_counters::Totals;
use ferry_record::{Record, Replay};
use ferry_runtime::PluginKind;
use ferry_runtime::abi::environment::ExecutionMode;
use serde::{Deserialize, Serialize};

use super::Options;
use super::counts::Counts;
use crate::replay::{explain, rounding};

/// The first answer: what the kernel can have on its device.
#[derive(Debug, Serialize, Deserialize)]
pub struct Machine {
    pub plugin: String,
    pub name: String,
    pub warp_size: u32,
    pub max_teams: u32,
    /// On the virtual GPU, the teams that a card would start by itself.
    pub card_teams: Option<u32>,
    pub max_threads: u32,
    /// Whether a team has a main warp, beside those that run parallel regions.
    pub is_generic: bool,
    /// Whether the trip count is that of a loop over all threads, rather than over teams.
    pub deals_to_threads: bool,
    pub warnings: Vec<String>,
}

/// Each later answer, with the counts of one launch if it ran on the virtual GPU.
pub type Answer = (Measured, Option<Totals>);

#[derive(Debug, Serialize, Deserialize)]
pub enum Measured {
    /// The nanoseconds of each repetition.
    Verified(Vec<u64>),
    Wrong {
        times: Vec<u64>,
        why: String,
        /// How far the numbers differ, if they look merely rounded.
        rounding: Option<f64>,
    },
    Crashed(String),
    /// The device cannot launch it.
    Refused(String),
    /// After this many seconds.
    TimedOut(f64),
}

pub fn serve(options: &Options) -> Result<ExitCode> {
    let mut answers = take_stdout()?;
    // SAFETY: this only asks for a signal, so that a kernel that hangs does not outlive the sweep.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    let record = options.setup.open()?;
    let counts = Counts::attach();
    let mut replay = options.setup.start(&record)?;
    writeln!(answers, "{}", serde_json::to_string(&describe(&replay))?)?;
    for line in io::stdin().lines() {
        let (teams, threads) = serde_json::from_str(&line?)?;
        let measured = measure(&mut replay, &record, options, teams, threads)
            .unwrap_or_else(|error| Measured::Crashed(error.to_string()));
        writeln!(answers, "{}", serde_json::to_string::<Answer>(&(measured, counts.take()))?)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Keeps stdout for the answers, and drops what kernels print.
fn take_stdout() -> io::Result<File> {
    let own = io::stdout().as_fd().try_clone_to_owned()?;
    let nowhere = File::options().write(true).open("/dev/null")?;
    // SAFETY: both descriptors are open, and stdout stays so.
    match unsafe { libc::dup2(nowhere.as_raw_fd(), libc::STDOUT_FILENO) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(own.into()),
    }
}

fn describe(replay: &Replay<'_>) -> Machine {
    let (device, kernel) = (replay.device(), replay.kernel());
    Machine {
        plugin: device.kind().name().to_owned(),
        name: device.info().name.clone(),
        warp_size: kernel.limits().warp_size,
        max_teams: kernel.limits().max_teams,
        card_teams: (device.kind() == PluginKind::Vgpu).then_some(kernel.limits().default_teams),
        max_threads: kernel.limits().max_threads,
        is_generic: kernel.mode() == ExecutionMode::GENERIC,
        deals_to_threads: !kernel.mode().contains(ExecutionMode::GENERIC),
        warnings: replay.warnings().to_vec(),
    }
}

fn measure(
    replay: &mut Replay<'_>,
    record: &Record,
    options: &Options,
    teams: u32,
    threads: u32,
) -> Result<Measured> {
    let grid = record.description().grid_with(Some(teams), Some(threads));
    if replay.fit(grid) != grid {
        let limits = replay.kernel().limits();
        let (teams, threads) = (limits.max_teams, limits.max_threads);
        return Ok(Measured::Refused(format!("at most {teams} teams of {threads} threads fit")));
    }
    for _ in 0..options.warm_up {
        replay.run(grid)?;
    }
    let time = |_| Ok(replay.run(grid)?.as_nanos() as u64);
    let times = (0..options.repetitions).map(time).collect::<Result<_>>()?;
    let comparison = replay.compare(options.setup.tolerance())?;
    Ok(match comparison.differences[..] {
        [] => Measured::Verified(times),
        _ => Measured::Wrong {
            times,
            why: explain(record, &comparison),
            rounding: rounding(&comparison),
        },
    })
}
