//! `ferry tune`: replays a record on many grids, in a process that may crash or hang.

mod counts;
mod grids;
mod report;
mod supervisor;
mod worker;

use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use ferry_settings::stderr;
use indicatif::{ProgressBar, ProgressStyle};
use report::{Report, Row};
use supervisor::Supervisor;

use crate::output::Output;
use crate::replay::{Setup, number};

/// By default a grid may take this long, or [`TIMEOUT_FACTOR`] times as long as the recorded one.
const LEAST_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT_FACTOR: u32 = 50;

#[derive(Args)]
#[command(after_help = "Examples:
  ferry tune records/123_456.json
  ferry tune --teams 108,216,432 --threads 64,128 --tolerance 1e-12 --json records/123_456.json")]
pub struct Options {
    /// The numbers of teams to try [default: powers of two around the recorded number]
    #[arg(long, alias = "num-teams", value_name = "N,...", value_delimiter = ',')]
    #[arg(value_parser = positive)]
    teams: Vec<u32>,
    /// The numbers of threads to try [default: powers of two, from a warp to the limit]
    #[arg(long, alias = "num-threads", value_name = "N,...", value_delimiter = ',')]
    #[arg(value_parser = positive)]
    threads: Vec<u32>,
    /// Launches of each grid that are not timed
    #[arg(long, alias = "warmup", value_name = "N", default_value = "1")]
    #[arg(value_parser = number::<u32>)]
    warm_up: u32,
    /// Timed launches of each grid
    #[arg(long, value_name = "N", default_value = "5", value_parser = positive)]
    repetitions: u32,
    /// Seconds after which a grid is given up [default: 50 times the recorded grid's, at least 10]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Print JSON in place of the table, or write it to FILE as well
    #[arg(long, value_name = "FILE", require_equals = true)]
    json: Option<Option<PathBuf>>,
    /// Measures the grids that arrive on stdin.
    #[arg(long, hide = true)]
    worker: bool,
    #[command(flatten)]
    setup: Setup,
}

fn positive(text: &str) -> Result<u32, &'static str> {
    let count = ferry_settings::parse(text).and_then(NonZero::<u32>::new);
    count.map(NonZero::get).ok_or("use a whole number from 1")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().trim_end_matches('s').parse().ok().filter(|&it| it > 0.0 && it < 1e9);
    seconds.map(Duration::from_secs_f64).ok_or("use a number of seconds, such as 30 or 0.5")
}

/// Fails if no grid verifies.
pub fn tune(options: &Options) -> Result<ExitCode> {
    if options.worker {
        return worker::serve(options);
    }
    let record = options.setup.open()?;
    let about = record.description();
    let teams = options.teams.iter().map(|&count| about.grid_with(Some(count), None));
    let threads = options.threads.iter().map(|&count| about.grid_with(None, Some(count)));
    teams.chain(threads).try_for_each(|grid| options.setup.check_limits(&record, grid))?;
    record.check_outputs()?;
    // Opened first, so that a wrong name does not come to light after a long sweep.
    let json_file = options.json.as_ref().and_then(Option::as_deref);
    let json_file = json_file.map(|path| Output::create(path, &record.files())).transpose()?;

    let (mut supervisor, machine) = Supervisor::start()?;
    machine.warnings.iter().for_each(stderr::warn);
    let is_allowed = |grid| options.setup.check_limits(&record, grid).is_ok();
    let grids = grids::choose(about, &machine, &options.teams, &options.threads, is_allowed);
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?;
    let progress = ProgressBar::new(grids.len() as u64).with_style(style);
    let (mut rows, mut timeout) = (Vec::new(), options.timeout);
    for (teams, threads) in grids {
        progress.set_message(format!("{teams} teams of {threads} threads"));
        let start = Instant::now();
        // The recorded grid comes first. It is known to end, and sets the limit for the others.
        let (result, counts) = supervisor.measure(teams, threads, timeout)?;
        timeout.get_or_insert((start.elapsed() * TIMEOUT_FACTOR).max(LEAST_TIMEOUT));
        rows.push(Row { teams, threads, result, counts });
        progress.inc(1);
    }
    progress.finish_and_clear();

    let report = Report::new(about, &machine, options, rows);
    let json = || format!("{:#}\n", report.to_json());
    match &options.json {
        Some(None) => print!("{}", json()),
        _ => print!("{report}"),
    }
    if let Some(output) = json_file {
        output.write(|file| Ok(file.write_all(json().as_bytes())?))?;
    }
    Ok(if report.best().is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
