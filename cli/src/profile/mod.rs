//! `ferry profile`.
//!
//! The program only writes its timeline. Everything shown here is worked out from that file once the
//! program has ended, however it ended.

mod baseline;
mod chart;
mod counters;
mod heat;
mod html;
mod roofline;
mod summary;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueHint};
use ferry_advice::{Error, Report, Timeline};
use ferry_settings::{Process, stderr};

use crate::child;
use crate::launch::Launch;
use crate::output::Output;
use baseline::Baseline;
pub use counters::limiter;
use summary::Summary;

const TIMELINE_VARIABLE: &str = "LIBOMPTARGET_PROFILE";
const ADVICE_VARIABLE: &str = "FERRY_PROFILE_ADVICE";
const COUNTERS_VARIABLE: &str = "FERRY_PROFILE_COUNTERS";
const DEVICE_VARIABLE: &str = "FERRY_DEVICE";

#[derive(Args)]
#[command(override_usage = "ferry profile [OPTIONS] -- PROGRAM...
       ferry profile [OPTIONS] --merge FILE...")]
#[command(after_help = "In a file's name, %r is the rank, %p the process id and %h the host.

Examples:
  ferry profile -- ./solver input.dat
  ferry profile --counters --baseline last.json -- ./solver input.dat
  ferry profile --html solver.html -- mpirun -n 2 ./solver
  srun ferry profile --timeline solver-%r.json -- ./solver
  ferry profile --timeline all.json --merge solver-*.json")]
pub struct Options {
    /// Write the summary and the advice as JSON [FERRY_PROFILE_JSON]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    json: Option<PathBuf>,
    /// Write one self-contained page with the timeline and the advice [FERRY_PROFILE_HTML]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,
    /// Keep the timeline, as a Chrome trace that Perfetto opens [LIBOMPTARGET_PROFILE]
    #[arg(long, short = 'o', value_name = "FILE", value_hint = ValueHint::FilePath)]
    timeline: Option<PathBuf>,
    /// `exact` compares every byte of every copy, whatever that costs [FERRY_PROFILE_ADVICE]
    #[arg(long, value_name = "HOW", ignore_case = true, value_parser = ["on", "exact", "off"])]
    advice: Option<String>,
    /// Count, on the virtual GPU, what each kernel would do on the card that it was built for. `exact`
    /// counts every team, whatever that costs [FERRY_PROFILE_COUNTERS]
    #[arg(long, value_name = "HOW", ignore_case = true, value_parser = ["on", "exact", "off"])]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "on")]
    counters: Option<String>,
    /// Fail if copied bytes, launches or sectors have grown since this file of `--json`
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    baseline: Option<PathBuf>,
    /// How much they may grow, such as `10%` or `0.1`
    #[arg(long, alias = "threshold", value_name = "SHARE", default_value = "5%")]
    #[arg(requires = "baseline", value_parser = baseline::share)]
    tolerance: f64,
    /// Run nothing, and report on these timelines or JSON summaries together
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "words")]
    merge: Vec<PathBuf>,
    #[command(flatten)]
    launch: Launch,
}

/// The files that were asked for.
struct Outputs {
    json: Option<Output>,
    html: Option<Output>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    // Opened first, so that a wrong name does not come to light after a long run.
    let baseline =
        options.baseline.as_deref().map(|it| Baseline::read(it, options.tolerance)).transpose()?;
    let open = |given: &Option<PathBuf>, variable| {
        let pattern = given.clone().or_else(|| ferry_settings::read_path(variable));
        pattern.map(|it| Output::create(&Process::current().file(&it), &options.merge)).transpose()
    };
    let json = open(&options.json, "FERRY_PROFILE_JSON")?;
    let outputs = Outputs { json, html: open(&options.html, "FERRY_PROFILE_HTML")? };
    let (report, status) = match options.merge.is_empty() {
        true => {
            profile(options, outputs, baseline.as_ref()).map(|(report, it)| (report, Some(it)))?
        }
        false => (merge(options, outputs)?, None),
    };
    if let Some(status) = status.filter(|it| !it.success()) {
        return Ok(child::pass_on(status));
    }
    let has_grown = baseline.map(|it| it.compare(&report)).transpose()?.unwrap_or(false);
    Ok(ExitCode::from(u8::from(has_grown)))
}

/// Turns the counters on if they are asked for, or if the baseline has some.
fn ask_for_counters(
    options: &Options,
    baseline: Option<&Baseline>,
    command: &mut Command,
) -> Result<()> {
    let given = options.counters.clone().or_else(|| ferry_settings::read_text(COUNTERS_VARIABLE));
    let needed = baseline.is_some_and(Baseline::has_counters).then(|| "on".to_owned());
    let Some(how) = given.or(needed) else { return Ok(()) };
    command.env(COUNTERS_VARIABLE, &how);
    if ferry_settings::parse(&how) == Some(false) {
        return Ok(());
    }
    let device =
        options.launch.runtime.variables().find(|it| it.0 == DEVICE_VARIABLE).map(|it| it.1);
    ensure!(
        device.is_none_or(|it| it.eq_ignore_ascii_case("vgpu")),
        "kernels can be counted only on the virtual GPU\nhelp: leave out `--device`"
    );
    command.env(DEVICE_VARIABLE, "vgpu");
    Ok(())
}

fn profile(
    options: &Options,
    outputs: Outputs,
    baseline: Option<&Baseline>,
) -> Result<(Report, ExitStatus)> {
    let pattern = options.timeline.clone().or_else(|| ferry_settings::read_path(TIMELINE_VARIABLE));
    let kept =
        pattern.as_ref().map(|it| Output::create(&Process::current().file(it), &[])).transpose()?;
    // Ranks on other hosts can reach the user's folder, but not this host's temporary one.
    let place =
        kept.as_ref().and_then(Output::folder).map_or_else(std::env::temp_dir, Path::to_owned);
    let folder = tempfile::Builder::new().prefix(".ferry-profile-").tempdir_in(&place);
    let folder = folder.with_context(|| {
        format!("cannot make a folder in {}\nhelp: set TMPDIR", place.display())
    })?;

    let mut command = options.launch.command()?;
    ask_for_counters(options, baseline, &mut command)?;
    let advice = options.advice.clone().or_else(|| ferry_settings::read_text(ADVICE_VARIABLE));
    command.env(ADVICE_VARIABLE, advice.as_deref().unwrap_or("on"));
    command.env(
        TIMELINE_VARIABLE,
        Process::escape(&std::path::absolute(folder.path())?).join("%h-%p.json"),
    );
    let status = child::run(&mut command)?;

    let files = fs::read_dir(folder.path())?.map(|entry| Ok(entry?.path()));
    let mut timelines = files.collect::<Result<Vec<_>>>()?;
    // A process that was killed as it started has left an empty file.
    timelines.retain(|path| path.metadata().is_ok_and(|it| it.len() > 0));
    timelines.sort_by_cached_key(|path| (writer_of(path).ok().map(|it| it.rank), path.clone()));
    let report = read_all(&timelines)?.0;
    stderr::write(&text::render(&Summary::new(&report)));
    if let Some((pattern, own)) = pattern.zip(kept) {
        keep(&timelines, &pattern, own)?;
    }
    outputs.write(&report, &timelines)?;
    Ok((report, status))
}

fn merge(options: &Options, outputs: Outputs) -> Result<Report> {
    let create = |path: &PathBuf| Output::create(&Process::current().file(path), &options.merge);
    let joined = options.timeline.as_ref().map(create).transpose()?;
    let (report, timelines) = read_all(&options.merge)?;
    if let Some(joined) = joined {
        ensure!(
            timelines.len() == options.merge.len(),
            "a file from `--json` has no timeline to join\n\
             help: merge the files from `--timeline` or {TIMELINE_VARIABLE}"
        );
        joined.write(|file| Ok(ferry_advice::join(&timelines, file)?))?;
    }
    outputs.write(&report, &timelines)?;
    print!("{}", text::render(&Summary::new(&report)));
    Ok(report)
}

/// The report on all `paths`, and those of them that are timelines.
fn read_all(paths: &[PathBuf]) -> Result<(Report, Vec<PathBuf>)> {
    let (mut whole, mut timelines, mut seen) = (Report::default(), Vec::new(), BTreeSet::new());
    for path in paths {
        let report = match ferry_advice::analyse(path) {
            Err(Error::Foreign(_)) => Report::read(path)?,
            outcome => outcome.inspect(|_| timelines.push(path.clone()))?,
        };
        for process in &report.processes {
            if !seen.insert((process.host.clone(), process.id, process.nanoseconds / 1000)) {
                bail!(
                    "{} repeats process {} of {}, which would count twice\n\
                     help: name each process's file once, and leave out the result of an earlier merge",
                    path.display(),
                    process.id,
                    process.host
                );
            }
        }
        whole.merge(report);
    }
    Ok((whole, timelines))
}

fn writer_of(timeline: &Path) -> Result<Process> {
    let (found, mut process) = (Timeline::open(timeline)?.first_process()?, Process::current());
    (process.rank, process.id, process.host) = (found.rank, found.id, found.host);
    Ok(process)
}

/// Gives each process the file that `pattern` names for it. A plain name holds all of them.
///
/// `own` is the one for this process. A pipe's reader would not wait for it to be opened again.
fn keep(timelines: &[PathBuf], pattern: &Path, own: Output) -> Result<()> {
    let join =
        |output: Output, timelines| output.write(|file| Ok(ferry_advice::join(timelines, file)?));
    if timelines.is_empty() || !pattern.as_os_str().as_encoded_bytes().contains(&b'%') {
        return join(own, timelines);
    }
    let mut files = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
    for timeline in timelines {
        files.entry(writer_of(timeline)?.file(pattern)).or_default().push(timeline.clone());
    }
    files.iter().try_for_each(|(path, timelines)| join(Output::create(path, &[])?, timelines))
}

impl Outputs {
    fn write(self, report: &Report, timelines: &[PathBuf]) -> Result<()> {
        if let Some(json) = self.json {
            json.write(|file| Ok(writeln!(file, "{}", serde_json::to_string_pretty(report)?)?))?;
        }
        if let Some(page) = self.html {
            let chart = chart::Chart::read(timelines, report)?;
            page.write(|file| Ok(file.write_all(html::render(report, &chart).as_bytes())?))?;
        }
        Ok(())
    }
}
