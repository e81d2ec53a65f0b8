//! What the suites of the GPU vendors share: whole programs on a stand-in driver.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use ferry_builder::files;
use ferry_plugin::Image;
use ferry_tests::{
    Binary, Build, Case, Device, Execution, Finish, Launches, Outcome, Status, cache_folder, ferry,
};

pub struct StandIn {
    /// The name under which the driver is looked for.
    pub library: &'static str,
    pub package: &'static str,
    pub plugin: &'static str,
    /// Its `STAND_IN_GPUS`, unless a test sets that.
    pub gpus: &'static str,
}

impl StandIn {
    /// A folder in which the stand-in has the driver's name.
    pub fn folder(&self) -> Result<PathBuf> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _guard = ONE_AT_A_TIME.lock();
        let folder = cache_folder().join("stand-ins").join(self.plugin);
        files::symlink(&ferry_tests::stand_in(self.package)?, &folder.join(self.library))?;
        Ok(folder)
    }

    /// `ferry <subcommand>`, with the stand-in as the machine's driver.
    pub fn ferry(&self, subcommand: &str) -> Result<Command> {
        let mut ferry = ferry(subcommand);
        ferry.env("LD_LIBRARY_PATH", self.folder()?).env("STAND_IN_GPUS", self.gpus);
        Ok(ferry)
    }

    /// The run of `binary` that `case` describes, on the stand-in.
    pub fn execution(&self, case: &Case, binary: &Binary) -> Result<Execution> {
        let mut execution = case.execution(binary)?;
        execution.env("LD_LIBRARY_PATH", self.folder()?).env("FERRY_DEVICE", self.plugin);
        execution.env("STAND_IN_GPUS", self.gpus).env("STAND_IN_BITCODE", twin_folder(case)?);
        Ok(execution)
    }

    pub fn run(&self, case: &Case) -> Result<()> {
        check(case, &mut self.execution(case, &case.build.compile()?)?)
    }

    /// The fault of `case` surfaces when the copy after its kernel is waited for.
    pub fn names_the_faulting_region(&self, case: &Case, symptom: &str) -> Result<()> {
        let source = fs::read_to_string(&case.build.sources[0])?;
        let line =
            source.lines().position(|it| it.contains("is_device_ptr")).context("no region")?;
        let outcome = self.execution(case, &case.build.compile()?)?.finish()?;
        let outcome = outcome.ended(Status::Failure)?;
        let outcome = outcome.stderr_has(&[&format!(r"driver\.cpp:{}\b", line + 1)])?;
        outcome.stderr_has(&[&format!("kernel.*{symptom}"), "help:"]).map(drop)
    }

    /// The timeline has kernels, at times that came from the stand-in's own clock.
    pub fn profiles_kernels(&self, case: &Case) -> Result<()> {
        let mut run = self.execution(case, &case.build.compile()?)?;
        keeps_the_rules(run.env("LIBOMPTARGET_PROFILE", "timeline.json").succeed()?)?;
        let timeline: serde_json::Value =
            serde_json::from_slice(&fs::read(run.folder().join("timeline.json"))?)?;
        let events =
            timeline["traceEvents"].as_array().or(timeline.as_array()).context("no events")?;
        let span = |it: &serde_json::Value| Some((it["ts"].as_f64()?, it["dur"].as_f64()?));
        let (kernels, others): (Vec<_>, Vec<_>) =
            events.iter().partition(|it| it["cat"] == "kernel");
        let on_host = || others.iter().filter_map(|it| it["ts"].as_f64());
        let (first, last) =
            (on_host().fold(f64::MAX, f64::min), on_host().fold(f64::MIN, f64::max));
        let within = |(start, length): (f64, f64)| length > 0.0 && (first..last).contains(&start);
        ensure!(kernels.len() >= 4, "{timeline}");
        ensure!(
            kernels.iter().all(|it| span(it).is_some_and(within)),
            "{first} to {last}: {kernels:?}"
        );
        Ok(())
    }

    /// This takes the driver's virtual memory, at the address of the recording.
    pub fn replays_kernel(&self, case: &Case, kernel: &str) -> Result<()> {
        let mut run = self.execution(case, &case.build.compile()?)?;
        run.env("LIBOMPTARGET_RECORD", "1").env("LIBOMPTARGET_RECORD_OUTPUT", "1").succeed()?;
        let is_record = |file: &PathBuf| {
            file.extension().is_some_and(|end| end == "json")
                && fs::read_to_string(file).is_ok_and(|text| text.contains(kernel))
        };
        let record = files::walk(run.folder())?.into_iter().find(is_record).context("no record")?;
        let mut replay = self.ferry("replay")?;
        replay.env("FERRY_DEVICE", self.plugin).env("STAND_IN_BITCODE", twin_folder(case)?);
        keeps_the_rules(replay.arg("--verify").arg(record).succeed()?).map(drop)
    }
}

/// Where the bitcode is that does the work of a case's kernels behind a stand-in.
fn twin_folder(case: &Case) -> Result<PathBuf> {
    let device = if case.build.device == Device::Spirv { Device::Nvptx } else { case.build.device };
    Ok(Build { device, ..case.build.clone() }.compile()?.path.with_file_name(""))
}

fn keeps_the_rules(outcome: Outcome) -> Result<Outcome> {
    ensure!(!outcome.stderr.contains("stand-in: "), "a rule of the driver was broken\n{outcome}");
    Ok(outcome)
}

/// Checks that `execution` does what `case` asks, and breaks no rule of the driver.
pub fn check(case: &Case, execution: &mut Execution) -> Result<()> {
    case.check(keeps_the_rules(execution.finish_within(case.timeout)?)?)
}

pub fn is_refused(run: &mut Execution, cause: &str) -> Result<()> {
    run.env("OMP_TARGET_OFFLOAD", "mandatory").launches(Launches::None);
    run.finish()?.ended(Status::Failure)?.stderr_has(&[cause, "help:"]).map(drop)
}

pub fn case(name: &str) -> Result<Case> {
    ferry_tests::cases()?.into_iter().find(|case| case.name == name).context(name.to_owned())
}

/// Passes every image of a program and its libraries to `check`.
pub fn for_each_image(build: &Build, check: impl FnMut(Image<'_>) -> Result<()>) -> Result<()> {
    let contents = build.compile()?.files()?.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let images = Vec::from_iter(contents.iter().flat_map(|file| Image::embedded_in(file)));
    ensure!(!images.is_empty(), "the program has no image");
    images.into_iter().try_for_each(check)
}

/// An unoptimised image holds the whole device runtime, and takes seconds to compile for a card. So only
/// a few get that unless `--include-ignored` asks.
pub fn is_worth_assembling(case: &Case) -> bool {
    let unoptimised = ["cases/jacobi::", "device/constructs::", "fortran/array_reduction::"];
    case.build.optimisation != "-O0" || unoptimised.iter().any(|it| case.name.starts_with(it))
}
