//! `ferry record`.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::{Args, ValueHint};
use ferry_record::{JOURNAL_VARIABLE, Launches, Line, Outcome, Record};
use ferry_settings::{ByteSize, Setting, stderr};

use crate::child;
use crate::launch::Launch;
use crate::replay::number;
use crate::units::counted;

/// How many records are listed when the program ends.
const LISTED: usize = 20;

#[derive(Args)]
#[command(after_help = "Examples:
  ferry record --dir records -- ./solver
  ferry record --line solver.c:42 --launch 500 -- ./solver input.dat
  mpirun -n 4 ferry record --kernel smooth --launch last -- ./solver")]
pub struct Options {
    /// Record the kernels whose names contain this [FERRY_RECORD_KERNEL]
    #[arg(long, value_name = "NAME")]
    kernel: Vec<String>,
    /// Record the kernel of the directive on this line, such as `solver.c:42` or `42`
    /// [FERRY_RECORD_LINE]
    #[arg(long, value_name = "[FILE:]LINE", value_parser = lines)]
    line: Vec<String>,
    /// Which launches of each kernel: numbers from 1 such as `500` or `1,10-12`, `all`, or the
    /// `first` (default) or `last` with each grid [FERRY_RECORD_LAUNCH]
    #[arg(long = "launch", value_name = "WHICH", value_parser = checked::<Launches>)]
    launches: Option<String>,
    /// Where records go; %r is the MPI rank, %p the process id and %h the host
    /// [LIBOMPTARGET_RECORD_DIR]
    #[arg(long, short = 'o', value_name = "DIR", value_hint = ValueHint::DirPath)]
    dir: Option<OsString>,
    /// The device to record, by its index within its plugin [LIBOMPTARGET_RECORD_DEVICE]
    #[arg(long, value_name = "N", value_parser = checked::<u32>)]
    device_id: Option<String>,
    /// The most device memory that the program can have at once; 8G by default
    /// [LIBOMPTARGET_RECORD_MEMSIZE]
    #[arg(long, value_name = "BYTES", value_parser = checked::<ByteSize>)]
    memory_size: Option<String>,
    /// Do not save memory after the kernel. That halves a record, but nothing can verify it
    /// [LIBOMPTARGET_RECORD_OUTPUT=0]
    #[arg(long)]
    no_output: bool,
    /// Print LLVM's report when the program ends [LIBOMPTARGET_RECORD_REPORT]
    #[arg(long)]
    report: bool,
    /// Write that report to this file among the records [LIBOMPTARGET_RECORD_REPORT_FILENAME]
    #[arg(long, value_name = "NAME")]
    report_file: Option<OsString>,
    #[command(flatten)]
    launch: Launch,
}

/// Refuses a bad value now, rather than after the program has run.
fn checked<T: Setting>(text: &str) -> Result<String, String> {
    number::<T>(text).map(|_| text.to_owned())
}

fn lines(text: &str) -> Result<String, &'static str> {
    let are_lines = text.split(',').all(|line| Line::parse(line).is_some());
    are_lines.then(|| text.to_owned()).ok_or("use a line such as solver.c:42 or 42")
}

impl Options {
    fn variables(&self) -> impl Iterator<Item = (&'static str, OsString)> {
        let text = |value: &Option<String>| value.as_ref().map(OsString::from);
        let list = |items: &[String]| (!items.is_empty()).then(|| items.join(",").into());
        let variables = [
            ("FERRY_RECORD_KERNEL", list(&self.kernel)),
            ("FERRY_RECORD_LAUNCH", text(&self.launches)),
            ("FERRY_RECORD_LINE", list(&self.line)),
            ("LIBOMPTARGET_RECORD", Some("1".into())),
            ("LIBOMPTARGET_RECORD_DEVICE", text(&self.device_id)),
            ("LIBOMPTARGET_RECORD_DIR", self.dir.clone()),
            ("LIBOMPTARGET_RECORD_MEMSIZE", text(&self.memory_size)),
            ("LIBOMPTARGET_RECORD_OUTPUT", self.no_output.then(|| "0".into())),
            ("LIBOMPTARGET_RECORD_REPORT", self.report.then(|| "1".into())),
            ("LIBOMPTARGET_RECORD_REPORT_FILENAME", self.report_file.clone()),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

/// Ends as the program did, but fails if that succeeded without the records that were asked for.
pub fn record(options: &Options) -> Result<ExitCode> {
    let journal = tempfile::NamedTempFile::with_prefix("ferry-record-");
    let journal = journal.context("cannot make a temporary file")?;
    let mut command = options.launch.command()?;
    command.envs(options.variables()).env(JOURNAL_VARIABLE, journal.path());
    let status = child::run(&mut command)?;

    let entries = fs::read(journal.path())?;
    drop(journal);
    let (paths, has_failure) = read_journal(&entries);
    summarise(&paths, status.signal());
    let is_incomplete = paths.is_empty() || has_failure;
    Ok(if status.success() && is_incomplete { ExitCode::FAILURE } else { child::pass_on(status) })
}

/// The records that are there, and whether any could not be saved. Each entry ends with a NUL, and
/// an empty one stands for a failure.
fn read_journal(journal: &[u8]) -> (Vec<PathBuf>, bool) {
    let entries =
        journal.split_inclusive(|&byte| byte == 0).filter_map(|it| it.strip_suffix(b"\0"));
    let mut seen = HashSet::new();
    let paths = entries.filter(|it| seen.insert(*it)).map(|it| Path::new(OsStr::from_bytes(it)));
    let paths = paths.filter(|path| path.is_file()).map(nearby).collect();
    (paths, seen.contains(&b""[..]))
}

fn nearby(path: &Path) -> PathBuf {
    let inside = env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    inside.unwrap_or(path).into()
}

fn summarise(paths: &[PathBuf], signal: Option<i32>) {
    let Some(last) = paths.last() else {
        return stderr::note(
            "no kernel was recorded\nhelp: `ferry profile` lists the kernels that run on a device, with their lines",
        );
    };
    let mut text = format!("recorded {}", counted(paths.len() as u64, "launch", "launches"));
    let left_out = paths.len().saturating_sub(LISTED);
    if left_out > 0 {
        text += &format!(", of which these are the last {LISTED}");
    }
    let (mut suggested, mut has_crash) = (last, false);
    for path in &paths[left_out..] {
        let Ok(record) = Record::open(path) else { continue };
        let about = record.description();
        let ending = match about.outcome {
            Some(Outcome::Finished) => "",
            _ => {
                (suggested, has_crash) = (path, true);
                ", which did not finish"
            }
        };
        let kernel = about
            .source
            .as_ref()
            .map_or(ferry_symbols::demangle(&about.kernel), ToString::to_string);
        let (launch, grid) = (about.launch.unwrap_or(1), about.grid);
        text += &format!("\n  {}: launch {launch} of {kernel}", path.display());
        text += &format!(" at {}x{}{ending}", grid.teams[0], grid.threads[0]);
    }
    let verify = if has_crash || !suggested.with_extension("record_output").exists() {
        ""
    } else {
        "--verify "
    };
    text += &format!("\nhelp: run one again with `ferry replay {verify}{}`", shell_word(suggested));
    if !has_crash
        && matches!(signal, Some(libc::SIGSEGV | libc::SIGBUS | libc::SIGILL | libc::SIGFPE))
    {
        text += "\nhelp: if a later launch crashed, `--launch last` records it";
    }
    stderr::note(text);
}

/// `path`, ready to be pasted as an argument.
fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let text = if text.starts_with('-') { format!("./{text}") } else { text.into_owned() };
    shlex::try_quote(&text).map_or(text.clone(), String::from)
}
