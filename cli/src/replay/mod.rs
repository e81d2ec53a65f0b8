//! `ferry replay`, which is also `llvm-omp-kernel-replay`, and prints what that does.

mod llvm_style;
mod setup;
mod show;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Args;
use ferry_record::{Comparison, Outcome, Record};
pub use llvm_style::translate;
pub use setup::{Setup, number};

use crate::units::counted;

const PREFIX: &str = "[llvm-omp-kernel-replay] ";

/// How many variables a failed verification lists.
const LISTED: usize = 10;

/// Numbers that differ by more than this fraction have not merely been summed in another order.
const ROUNDING: f64 = 1e-3;

#[derive(Args)]
#[command(args_override_self = true)]
#[command(after_help = "Examples:
  ferry replay --show records/123_456.json
  ferry replay --verify --num-teams 32 --num-threads 64 records/123_456.json
  gdb --args ferry replay --device vgpu records/123_456.json")]
pub struct Options {
    /// Compare memory and globals with what the recorded launch left
    #[arg(long)]
    verify: bool,
    /// Write memory after the kernel to a .replay_output file, beside the record
    #[arg(long)]
    save_output: bool,
    /// The number of teams; 0 is as recorded
    #[arg(long, value_name = "N", default_value = "0", value_parser = number::<u32>)]
    num_teams: u32,
    /// The number of threads in a team; 0 is as recorded
    #[arg(long, value_name = "N", default_value = "0", value_parser = number::<u32>)]
    num_threads: u32,
    /// How often to run the kernel, each time on the recorded inputs
    #[arg(long, value_name = "N", default_value = "1", value_parser = number::<u32>)]
    repetitions: u32,
    /// Describe the record and check its files, and run nothing
    #[arg(long)]
    show: bool,
    #[command(flatten)]
    setup: Setup,
}

pub fn replay(options: &Options) -> ExitCode {
    let Err(error) = run(options) else { return ExitCode::SUCCESS };
    complain("Error", &error.to_string());
    ExitCode::FAILURE
}

fn run(options: &Options) -> Result<()> {
    ensure!(options.repetitions > 0, "invalid number of repetitions");
    let record = options.setup.open()?;
    if options.show {
        print!("{}", show::describe(&record));
        return Ok(record.check()?);
    }
    let about = record.description();
    let chosen = |count: u32| (count > 0).then_some(count);
    let wanted = about.grid_with(chosen(options.num_teams), chosen(options.num_threads));
    options.setup.check_limits(&record, wanted)?;
    // A launch that crashed has no outputs, and is to crash again before that is a complaint.
    if options.verify && matches!(about.outcome, None | Some(Outcome::Finished)) {
        record.check_outputs()?;
    }

    let mut replay = options.setup.start(&record)?;
    replay.warnings().iter().for_each(|warning| complain("Warning", warning));
    let grid = replay.fit(wanted);
    if grid != wanted {
        let [got, asked] = [grid, wanted].map(|it| format!("{}x{}", it.teams[0], it.threads[0]));
        let device = replay.device().kind();
        complain("Warning", &format!("on {device} the kernel cannot have {asked}; it gets {got}"));
    }
    for repetition in 1..=options.repetitions {
        let time = replay.run(grid)?;
        println!("{PREFIX}Replay time ({repetition}): {} ns", time.as_nanos());
    }
    if options.save_output {
        replay.save_output()?;
    }
    if !options.verify {
        println!("{PREFIX}Replay done, verification skipped");
        return Ok(());
    }
    // A record in a folder that is not ours to write can be verified all the same.
    if !options.save_output
        && let Err(error) = replay.save_output()
    {
        complain("Warning", &error.to_string());
    }
    conclude(&record, &replay.compare(options.setup.tolerance())?)
}

fn conclude(record: &Record, comparison: &Comparison) -> Result<()> {
    if !comparison.differences.is_empty() {
        bail!("replay device memory failed to verify\n{}", explain(record, comparison));
    }
    if comparison.tolerated > 0 {
        let numbers = counted(comparison.tolerated, "number differs", "numbers differ");
        println!(
            "{PREFIX}{numbers} within the tolerance, by up to {:.1e}",
            comparison.largest_tolerated
        );
    }
    if comparison.addresses > 0 {
        let words = counted(comparison.addresses, "word holds", "words hold");
        println!("{PREFIX}{words} an address in the image or its heap, which no run can repeat");
    }
    println!("{PREFIX}Replay done, device memory verified");
    Ok(())
}

/// The variables that differ, a line each, and any remedy.
pub fn explain(record: &Record, comparison: &Comparison) -> String {
    let found = &comparison.differences;
    let mut lines: Vec<_> = found.iter().take(LISTED).map(ToString::to_string).collect();
    lines.extend((found.len() > LISTED).then(|| format!("and {} more", found.len() - LISTED)));
    if let Some(error) = rounding(comparison) {
        lines.push(format!(
            "help: these look like numbers that differ by up to {error:.1e}, as reordered sums do; \
             {} allows that",
            tolerance_for(error)
        ));
    }
    if record.format_version() > 0 && record.description().source.is_none() {
        lines.push("help: build the program with -g for the names of variables".to_owned());
    }
    lines.join("\n")
}

/// The largest relative difference, if all that differs looks like the rounding of reordered sums.
pub fn rounding(comparison: &Comparison) -> Option<f64> {
    let mut errors = comparison.differences.iter().map(|it| it.relative_error);
    errors.try_fold(f64::EPSILON, |most, it| Some(it?.max(most))).filter(|&most| most < ROUNDING)
}

/// The option that allows a relative `error`, with room to spare.
pub fn tolerance_for(error: f64) -> String {
    format!("--tolerance 1e{}", error.log10().floor() + 2.0)
}

/// Every line has the prefix, as scripts expect.
fn complain(level: &str, message: &str) {
    let lines = format!("{level}: {}", message.replace('\n', "\n  "));
    let lines: String = lines.lines().map(|line| format!("{PREFIX}{line}\n")).collect();
    ferry_settings::stderr::write(&lines);
}
