//! Runs flang's jobs, for which its driver has too few flags.
//!
//! The driver cannot give a device its own options, and for NVIDIA it always compiles to PTX and runs
//! `ptxas`, where we want bitcode. For the repairs, each job also stops at flang's own IR, and a GPU's
//! job stops again before LLVM's optimiser.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result, bail, ensure};
use ferry_jit::llvm;
use ferry_repairs::flang::{fir, ieee_module, sections};
use ferry_toolchain::FLANG;
use memchr::memmem;

use super::job::{self, Job};
use super::{ToolFailed, host_code, intrinsic_modules};
use crate::child;
use crate::compile::targets::{self, Vendor};
use crate::compile::{Language, host_only};

/// The options that ask for code, of which a job has at most one.
const ACTIONS: [&str; 4] = ["-emit-llvm-bc", "-emit-llvm", "-emit-obj", "-S"];

/// flang has no other way to optimise its own IR and not LLVM's.
const NO_LLVM_PASSES: [&str; 4] =
    ["-mllvm", "-opt-bisect-limit=0", "-mllvm", "-opt-bisect-verbose=false"];

pub fn compile(arguments: Vec<OsString>, scratch: &Path) -> Result<()> {
    let compiler = Language::Fortran.compiler();
    let mut job = Job { program: ferry_toolchain::llvm::tool(FLANG)?, arguments };
    let vendor = job.value("-triple").ok().and_then(|it| Vendor::of_triple(it.to_str()?));
    let is_for_nvidia = vendor == Some(Vendor::Nvidia) || offloads_to_nvidia(&job);
    if is_for_nvidia && ieee_module::REPAIR.is_needed_by(compiler) {
        job.program = intrinsic_modules::front_end(&job.program);
    }
    if job.has("-fopenmp") {
        job.add_defaults(ferry_repairs::options(ferry_repairs::Job::FrontEnd, compiler));
    }
    if vendor.is_some() {
        job.arguments.retain(|word| !host_only::is_for_host(&word.to_string_lossy()));
    }
    if vendor == Some(Vendor::Nvidia) {
        job.add_defaults(ferry_repairs::options(ferry_repairs::Job::Nvptx, compiler));
        stop_at_bitcode(&mut job)?;
    }
    if ACTIONS.iter().any(|it| job.has(it)) && job.value("-x")? != "ir" {
        let fir = repaired_fir(job.clone(), scratch)?;
        if fir.is_some() || vendor.is_some() || host_code::is_checked(&job) {
            let repaired = repaired_code(job.clone(), fir, scratch)?;
            set_input(&mut job, "ir", repaired)?;
        }
    }
    if vendor.is_some() {
        // Not sooner, as LLVM ignores `NO_LLVM_PASSES` beside `-opt-disable`.
        job.add_defaults(ferry_repairs::options(ferry_repairs::Job::Gpu, compiler));
    }
    run(&job, scratch)
}

fn source(job: &Job) -> &Path {
    job.arguments.last().map_or(Path::new(""), Path::new)
}

fn set_input(job: &mut Job, language: &str, file: PathBuf) -> Result<()> {
    job.replace_value("-x", language)?;
    job.replace_input(file);
    Ok(())
}

/// Runs `job`, and returns its status and its messages.
fn run_quietly(job: &Job, scratch: &Path) -> Result<(ExitStatus, Vec<u8>)> {
    let path = scratch.join("messages");
    let file = File::create(&path).context("cannot write a temporary file")?;
    let status = child::run(job.command(scratch)?.stderr(file))?;
    Ok((status, fs::read(path).context("cannot read a temporary file")?))
}

/// Prints `messages`, but for one that flang gives for every source and has no option against.
fn show(messages: &[u8]) {
    let is_noise = |line: &[u8]| memmem::find(line, b"in flang is still incomplete").is_some();
    for line in messages.split_inclusive(|&it| it == b'\n').filter(|it| !is_noise(it)) {
        _ = io::stderr().write_all(line);
    }
}

fn run(job: &Job, scratch: &Path) -> Result<()> {
    let (status, messages) = run_quietly(job, scratch)?;
    show(&messages);
    ensure!(status.success(), ToolFailed(status));
    Ok(())
}

fn offloads_to_nvidia(job: &Job) -> bool {
    let lists =
        job.arguments.iter().filter_map(|it| it.to_str()?.strip_prefix("--offload-targets="));
    lists.flat_map(|list| list.split(',')).any(|it| Vendor::of_triple(it) == Some(Vendor::Nvidia))
}

fn stop_at_bitcode(job: &mut Job) -> Result<()> {
    let version = targets::oldest_ptx(&job.value("-target-cpu")?.to_string_lossy());
    for word in &mut job.arguments {
        if word == "-S" {
            *word = "-emit-llvm-bc".into();
        } else if word.as_encoded_bytes().starts_with(b"+ptx") {
            *word = format!("+ptx{version}").into();
        }
    }
    job.add_defaults(["-flto=full"]);
    Ok(())
}

/// Makes `job` write what `options` ask for to `output`, in place of its own result.
fn divert<'a>(
    job: &mut Job,
    options: impl IntoIterator<Item = &'a str>,
    output: &Path,
) -> Result<()> {
    job.arguments.retain(|word| !ACTIONS.iter().any(|it| word == it));
    job.add_defaults(options);
    job.replace_value("-o", output).map(drop)
}

/// The file of the source's repaired FIR, if a repair has changed anything.
fn repaired_fir(mut job: Job, scratch: &Path) -> Result<Option<PathBuf>> {
    // FIR's text can be very long, so sources that cannot have a parallel construct are spared it.
    let text = fs::read(source(&job)).unwrap_or_default().to_ascii_lowercase();
    if !["$omp", "concurrent", "include"]
        .iter()
        .any(|it| memmem::find(&text, it.as_bytes()).is_some())
    {
        return Ok(None);
    }
    let (path, compiler) = (scratch.join("source.mlir"), Language::Fortran.compiler());
    divert(&mut job, fir::Module::OPTIONS, &path)?;
    let (status, messages) = run_quietly(&job, scratch)?;
    if !status.success() {
        show(&messages);
        bail!(ToolFailed(status));
    }
    sections::refuse_step(&String::from_utf8_lossy(&messages), compiler)?;
    let text = fs::read_to_string(&path).context("cannot read a temporary file")?;
    let mut module = fir::Module::parse(&text)?;
    ferry_repairs::in_fir(&mut module, compiler)?;
    ferry_repairs::notes::in_fir(&mut module);
    if !module.is_edited() {
        // The source is compiled again, which gives the same messages.
        return Ok(None);
    }
    show(&messages);
    fs::write(&path, module.to_string()).context("cannot write a temporary file")?;
    Ok(Some(path))
}

/// Runs the front end of `job` alone, on `fir` if that is given, and returns the file of its repaired
/// bitcode.
fn repaired_code(mut job: Job, fir: Option<PathBuf>, scratch: &Path) -> Result<PathBuf> {
    let (unoptimised, source) = (scratch.join("unoptimised.bc"), source(&job).to_owned());
    divert(&mut job, NO_LLVM_PASSES.into_iter().chain(["-emit-llvm-bc"]), &unoptimised)?;
    let is_from_fir = fir.is_some();
    fir.map(|fir| set_input(&mut job, "mlir", fir)).transpose()?;
    run(&job, scratch)?;
    let context = llvm::Context::new()?;
    let module = job::read_module(&context, &unoptimised)?;
    if is_from_fir {
        let folder = env::current_dir().context("cannot find the current folder")?;
        module.rename_units(&folder.to_string_lossy(), &source.to_string_lossy());
    }
    if job.has("-fopenmp-is-target-device") {
        return job::repair(&module, scratch);
    }
    host_code::finish(module, is_from_fir, &job, &unoptimised)?;
    Ok(unoptimised)
}

/// Stands in for `ptxas`, whose input is bitcode after [`stop_at_bitcode`].
pub fn pass_bitcode_on(arguments: Vec<OsString>, _scratch: &Path) -> Result<()> {
    let Some([_, output, input]) = arguments.array_windows().find(|it| it[0] == "--output-file")
    else {
        bail!("flang calls ptxas in a way that Ferry does not know");
    };
    fs::copy(input, output).with_context(|| format!("cannot write {}", output.display()))?;
    Ok(())
}
