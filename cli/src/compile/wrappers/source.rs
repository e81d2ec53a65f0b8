//! Compiles a C or C++ source again, where a repair has changed its text.
//!
//! The packager runs after clang's front end has made bitcode for the host and the devices, and before
//! that is optimised. So the files can still be replaced. The driver, which is our parent, says how they
//! were made.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result};
use ferry_jit::llvm::Context;
use ferry_repairs::clang::source::{self, Evidence, Rewritten};

use super::job::{self, Job};
use super::packager::{Image, is_bitcode};
use crate::compile::{Language, response};

const HOST_BITCODE: &str = "-fopenmp-host-ir-file-path";

/// What a device's bitcode tells of where it came from.
pub struct Origin {
    source: String,
    /// Not told under `-save-temps`, whose files have the same names in every run.
    pub host_bitcode: Option<PathBuf>,
    pub front_end: Job,
}

impl Origin {
    pub fn new(source: String, front_end: Job) -> Self {
        Self {
            source,
            host_bitcode: front_end.value(HOST_BITCODE).ok().map(PathBuf::from),
            front_end,
        }
    }
}

/// The front end's jobs for one source, and for the host or one device.
struct Unit {
    preprocess: Job,
    compile: Job,
    /// Which device it is for, if the packager takes its output as it is.
    target: Option<Vec<u8>>,
}

/// Repairs the host's bitcode and the `images`. With no `origin`, it refuses any source that needs that.
pub fn repair(origin: Option<&Origin>, images: &[Image<'_>], scratch: &Path) -> Result<()> {
    let Some(Origin { source: name, host_bitcode, .. }) = origin else {
        let mut hosts = units()?.into_iter().filter(Unit::is_for_host);
        return hosts.try_for_each(|mut unit| {
            match unit.rewritten(&Evidence::default(), scratch)? {
                Some(rewritten) => Err(rewritten.refusal.into()),
                None => Ok(()),
            }
        });
    };
    let context = Context::new()?;
    let original = host_bitcode.as_ref().map(|it| job::read_module(&context, it)).transpose()?;
    if original.as_ref().is_some_and(|it| !source::may_apply(it)) {
        return Ok(());
    }
    let units = units()?.into_iter().filter(|it| it.is_named(name));
    let (mut hosts, mut devices): (Vec<_>, Vec<_>) = units.partition(Unit::is_for_host);
    // A source that is preprocessed already has no usable kernels.
    let Some(host) = hosts.first_mut() else { return Ok(()) };
    let (path, bitcode) =
        (host_bitcode.clone().unwrap_or(host.compile.value("-o")?.into()), scratch.join("host.bc"));
    let original = original.map_or_else(|| job::read_module(&context, &path), Ok)?;
    let mut evidence =
        Evidence { pointers: source::global_pointers(&original), ..Evidence::default() };
    for image in
        images.iter().filter(|it| source::needs_generic_lines(&original) && is_bitcode(it.file))
    {
        evidence
            .generic_lines
            .extend(source::generic_lines(&job::read_module(&context, image.file)?));
    }
    let Some(rewritten) = host.rewritten(&evidence, scratch)? else { return Ok(()) };
    host.compile(&rewritten, &bitcode, scratch)?;
    let repaired = job::read_module(&context, &bitcode)?;
    rewritten.finish(&repaired, &original)?;
    fs::write(&path, repaired.to_bitcode()).context("cannot write a temporary file")?;

    for image in images.iter().filter(|_| rewritten.changes_kernels) {
        let unit = devices.iter_mut().find(|it| it.target.as_deref() == Some(image.target));
        let unit = unit.ok_or_else(|| rewritten.refusal.clone())?;
        if let Some(own) = unit.rewritten(&evidence, scratch)? {
            unit.compile.replace_value(HOST_BITCODE, &path)?;
            unit.compile(&own, image.file, scratch)?;
        }
    }
    Ok(())
}

/// Asks the driver for its jobs, with the preprocessor as a job of its own.
fn units() -> Result<Vec<Unit>> {
    let driver = super::parent();
    let line = fs::read(driver.join("cmdline")).context("cannot read the compiler's arguments")?;
    let words = line.strip_suffix(&[0]).unwrap_or(&line).split(|&byte| byte == 0);
    let mut command = Command::new(driver.join("exe"));
    command.args(["-###", "-no-integrated-cpp"]).args(words.skip(1).map(OsStr::from_bytes));
    let listing = command.output().context("cannot ask the compiler for its jobs")?.stderr;
    let lines = listing.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b" \""));
    let jobs = Vec::from_iter(lines.map(response::split).map(|mut arguments| {
        let program = arguments.remove(0).into();
        Job { program, arguments }
    }));
    let reader = |job: &Job| {
        let output = job.value("-o").ok()?;
        jobs.iter().find(|it| it.arguments.last().is_some_and(|input| input == output))
    };
    let target = |job: &Job| {
        let output = job.value("-o").ok()?;
        let mut images = jobs.iter().flat_map(|it| &it.arguments).filter_map(|it| Image::parse(it));
        Some(images.find(|it| it.file == output)?.target.to_vec())
    };
    let unit = |preprocess: &Job| {
        let compile = reader(preprocess)?;
        // Under `-save-temps`, the optimiser is a job of its own.
        let target = target(compile).or_else(|| target(reader(compile)?));
        Some(Unit { preprocess: preprocess.clone(), compile: compile.clone(), target })
    };
    Ok(jobs.iter().filter(|job| job.has("-E")).filter_map(unit).collect())
}

impl Unit {
    fn is_for_host(&self) -> bool {
        !self.compile.has("-fopenmp-is-target-device")
    }

    fn is_named(&self, name: &str) -> bool {
        self.preprocess.arguments.last().is_some_and(|path| path.to_string_lossy() == name)
    }

    /// The user has seen this source's warnings already.
    fn rewritten(&mut self, evidence: &Evidence, scratch: &Path) -> Result<Option<Rewritten>> {
        const DEFAULT_VERSION: u32 = 51;
        let path = scratch.join("preprocessed");
        self.preprocess.replace_value("-o", &path)?;
        self.preprocess.add_defaults(["-w"]);
        self.preprocess.run(scratch)?;
        let text = fs::read(path).context("the preprocessor left no text")?;
        let mut words = self.compile.arguments.iter().rev().filter_map(|it| it.to_str());
        let version = words.find_map(|it| it.strip_prefix("-fopenmp-version=")?.parse().ok());
        Ok(source::rewrite(
            &text,
            Language::C.compiler(),
            version.unwrap_or(DEFAULT_VERSION),
            evidence,
        )?)
    }

    /// clang's errors about the new text would mean nothing to the user, who gets its refusal instead.
    fn compile(&mut self, rewritten: &Rewritten, output: &Path, scratch: &Path) -> Result<()> {
        let text = scratch.join("rewritten");
        fs::write(&text, &rewritten.text).context("cannot write a temporary file")?;
        self.compile.replace_value("-o", output)?;
        self.compile.replace_input(text);
        self.compile.add_defaults(["-w"]);
        let status = crate::child::run(self.compile.command(scratch)?.stderr(Stdio::null()))?;
        if status.success() { Ok(()) } else { Err(rewritten.refusal.clone().into()) }
    }
}
