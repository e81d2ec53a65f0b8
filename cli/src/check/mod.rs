//! `ferry check`.

mod record;
mod render;
mod sarif;
mod verdict;

use std::env;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use ferry_check::{Baseline, Checks, JsonFile, Process, Report, Suppression, variables};
use ferry_settings::{read_path, read_text};

use crate::child;
use crate::launch::Launch;
pub use record::attach_to_replay;

#[derive(Args)]
#[command(after_help = "Examples:
  ferry check -- ./solver input.dat
  ferry check --json findings.json --suppress lost-result:solver.c:88 -- ./solver
  ferry check --strict --baseline known.json --sarif findings.sarif -- ctest
  ferry check records/123_456.json

Build with -g for variable names and lines, and with --check for the host's own reads and writes.
The status is 1 if anything was found, and otherwise the program's own.")]
pub struct Options {
    /// Run only these checks: mapping, memory, uninitialized, races, sync; no-races leaves one out [FERRY_CHECK_CHECKS]
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    checks: Vec<String>,
    /// Also write the findings to FILE, as JSON [FERRY_CHECK_JSON]
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write them to FILE, as SARIF 2.1.0
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// Fail only on findings that FILE, from an earlier --json, lacks
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Also fail if no kernel was checked, a check was skipped, or a suppression matched nothing
    #[arg(long)]
    strict: bool,
    /// Hide the findings that match KIND[:FILE][:LINE][:variable=NAME]; may be repeated [FERRY_CHECK_SUPPRESS]
    #[arg(long, value_name = "RULE")]
    suppress: Vec<String>,
    /// Read such rules from FILE, one on each line [FERRY_CHECK_SUPPRESSIONS]
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    #[command(flatten)]
    launch: Launch,
}

pub fn check(options: &Options) -> Result<ExitCode> {
    // A mistake in these should show before the run, which may be long.
    let suppressions = options.suppressions().map_err(|why| anyhow!(why))?;
    let checks = Some(options.checks.join(",")).filter(|_| !options.checks.is_empty());
    let checks = checks.or_else(|| read_text(variables::CHECKS)).unwrap_or("all".to_owned());
    checks.parse::<Checks>().map_err(|why| anyhow!(why))?;
    let json = options.json.clone().or_else(|| read_path(variables::JSON));
    let baseline = options
        .baseline
        .as_deref()
        .map(|it| Baseline::read(&ferry_settings::Process::current().file(it)));
    let baseline = baseline.transpose().map_err(|why| anyhow!(why))?;
    let json = json.map(|it| options.output(&it)).transpose()?;
    let sarif = options.sarif.as_deref().map(|it| options.output(it)).transpose()?;

    let journal = tempfile::Builder::new()
        .prefix("ferry-check-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    let mut command = options.command()?;
    let (id, status) = child::run_with_id(
        command.env(variables::JOURNAL, journal.path()).env(variables::CHECKS, checks),
    )?;
    let mut report =
        Report::collect(journal.path(), &suppressions).context("cannot read the findings")?;
    drop(journal);
    let mut process = Process::new(
        id,
        options.launch.words.iter().map(|it| it.to_string_lossy().into_owned()).collect(),
    );
    process.end(status);
    report.add_ending(process);
    let has_baseline = baseline.map(|it| it.mark(&mut report)).is_some();

    let is_coloured = io::stderr().is_terminal() && read_text("NO_COLOR").is_none();
    let gaps = if options.strict { verdict::gaps(&report) } else { Vec::new() };
    let text = render::findings(&report, is_coloured) + &verdict::summary(&report, &gaps);
    ferry_settings::stderr::write(&text);
    json.map(|file| file.write(&report)).transpose()?;
    sarif.map(|file| file.write_text(&sarif::document(&report, has_baseline))).transpose()?;
    let fails = report.new_findings().next().is_some() || status.success() && !gaps.is_empty();
    Ok(if fails { ExitCode::FAILURE } else { child::pass_on(status) })
}

impl Options {
    /// Opens the file of a report.
    fn output(&self, path: &Path) -> Result<JsonFile> {
        if let Ok(real) = path.canonicalize() {
            let is_it = |word| Path::new(word).canonicalize().is_ok_and(|it| it == real);
            ensure!(
                !self.launch.words.iter().any(is_it),
                "{} is both read and written\nhelp: give the report another name",
                real.display()
            );
        }
        let mut file = JsonFile::new(path);
        file.open()?;
        Ok(file)
    }

    /// The program, or else the replay of the record that stands in its place.
    fn command(&self) -> Result<Command> {
        let (runtime, words) = (&self.launch.runtime, &self.launch.words);
        if words.first().is_none_or(|it| Path::new(it).extension().is_none_or(|it| it != "json")) {
            return self.launch.command();
        }
        let mut replay = Command::new(env::current_exe()?);
        // The record may come from a real GPU, on which there would be nothing to check.
        replay.args(["replay", "--load-bitcode"]).args(words).env("FERRY_DEVICE", "vgpu");
        replay.envs(runtime.variables());
        Ok(replay)
    }

    fn suppressions(&self) -> Result<Vec<Suppression>, String> {
        let lists = self.suppress.iter().cloned().chain(read_text(variables::SUPPRESS));
        let files = self.suppressions.iter().cloned().chain(read_path(variables::SUPPRESSIONS));
        let rules = lists
            .map(|it| Suppression::parse_list(&it))
            .chain(files.map(|it| Suppression::read_file(&it)));
        Ok(rules.collect::<Result<Vec<_>, _>>()?.concat())
    }
}
