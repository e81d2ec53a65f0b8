//! `ferry check`.

mod record;
mod render;

use std::env;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use ferry_check::{Checks, JsonFile, Report, Suppression, variables};
use ferry_settings::{read_path, read_text};

use crate::child;
use crate::launch::Launch;
pub use record::attach_to_replay;

#[derive(Args)]
#[command(after_help = "Examples:
  ferry check -- ./solver input.dat
  ferry check --json findings.json --suppress lost-result:solver.c:88 -- ./solver
  ferry check records/123_456.json

Build with -g for variable names and lines. The status is 1 if anything was found, and otherwise
the program's own.")]
pub struct Options {
    /// Run only these checks: mapping, memory, uninitialized, races, sync; no-races leaves one out [FERRY_CHECK_CHECKS]
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    checks: Vec<String>,
    /// Also write the findings to FILE, as JSON [FERRY_CHECK_JSON]
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Hide the findings that match KIND[:FILE][:LINE]; may be repeated [FERRY_CHECK_SUPPRESS]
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
    if let Some(real) = json.as_ref().and_then(|it| it.canonicalize().ok()) {
        let is_it = |word| Path::new(word).canonicalize().is_ok_and(|it| it == real);
        ensure!(
            !options.launch.words.iter().any(is_it),
            "{} is both read and written\nhelp: give the report another name",
            real.display()
        );
    }
    let mut json = json.as_deref().map(JsonFile::new);
    json.as_mut().map(JsonFile::open).transpose()?;

    let journal = tempfile::Builder::new()
        .prefix("ferry-check-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    let status = child::run(
        options.command()?.env(variables::JOURNAL, journal.path()).env(variables::CHECKS, checks),
    )?;
    let report =
        Report::collect(journal.path(), &suppressions).context("cannot read the findings")?;
    drop(journal);

    let is_coloured = io::stderr().is_terminal() && read_text("NO_COLOR").is_none();
    ferry_settings::stderr::write(&render::report(&report, is_coloured));
    if let Some(signal) = status.signal() {
        ferry_settings::stderr::write(&format!(
            "ferry check: signal {signal} ended the program, so the rest of it was not checked\n"
        ));
    }
    json.map(|file| file.write(&report)).transpose()?;
    Ok(if report.findings.is_empty() { child::pass_on(status) } else { ExitCode::FAILURE })
}

impl Options {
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
