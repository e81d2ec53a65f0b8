//! Changes flang 22's jobs for GPUs, which its driver has no flags for.
//!
//! For NVIDIA it always compiles to PTX and runs `ptxas`, where we want bitcode, and it cannot give a
//! device its own options. So we ask it for its jobs, amend them, and run them ourselves.

mod intrinsic_modules;

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail, ensure};
use ferry_settings::stderr;
use ferry_toolchain::shell_words;

use super::pipeline::NO_VECTOR_LOOPS;
use super::response;
use super::targets::Vendor;
use crate::child;

/// A program and its arguments.
type Job = Vec<OsString>;

/// Does the work of `driver`, keeping its temporary files in `scratch`. Only a program for NVIDIA GPUs
/// has a `ptx_version`.
pub fn run_amended(
    driver: &mut Command,
    ptx_version: Option<u32>,
    verbose: bool,
    scratch: &Path,
) -> Result<ExitStatus> {
    let front_end =
        ptx_version.map(|_| intrinsic_modules::front_end(driver.get_program().as_ref()));
    for mut job in list_jobs(driver, verbose, scratch)? {
        if Path::new(&job[0]).ends_with("ptxas") {
            copy_instead_of_assembling(&job)?;
            continue;
        }
        if job.get(1).is_some_and(|mode| mode == "-fc1") {
            if let Some(front_end) = &front_end {
                job[0] = front_end.into();
            }
            let triple = after("-triple", &job).first().and_then(|it| it.to_str());
            if let Some(vendor) = triple.and_then(Vendor::of_triple) {
                // flang leaves the variable of a `simd` reduction in memory, and says that the
                // iterations are independent. In a vectorised loop, all lanes but one are then lost.
                job.splice(2..2, ["-mllvm".into(), NO_VECTOR_LOOPS.into()]);
                if let (Vendor::Nvidia, Some(version)) = (vendor, ptx_version) {
                    stop_at_bitcode(&mut job, version);
                }
            }
        }
        if verbose {
            stderr::write(&format!(" {}\n", shell_words(&job)));
        }
        let status = child::run(Command::new(&job[0]).args(&job[1..]))?;
        if !status.success() {
            return Ok(status);
        }
    }
    Ok(ExitStatus::default())
}

/// Also passes on whatever else the driver has to say.
fn list_jobs(driver: &mut Command, verbose: bool, scratch: &Path) -> Result<Vec<Job>> {
    let listing = driver.arg("-###").env("TMPDIR", scratch).output().context("cannot run flang")?;
    let lines = listing.stderr.split_inclusive(|&byte| byte == b'\n');
    let (jobs, remarks): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with(b" \""));
    let mut failed = !listing.status.success();
    for remark in remarks.into_iter().map(String::from_utf8_lossy) {
        failed |= remark.contains("error: ");
        if verbose || ["error: ", "warning: ", "note: "].iter().any(|it| remark.contains(it)) {
            stderr::write(&remark);
        }
    }
    ensure!(!failed, "flang refused its command line");
    Ok(jobs.into_iter().map(response::split).collect())
}

fn copy_instead_of_assembling(ptxas: &Job) -> Result<()> {
    let [output, input, ..] = after("--output-file", ptxas) else {
        bail!("flang calls ptxas in a way that Ferry does not know");
    };
    fs::copy(input, output).with_context(|| format!("cannot write {}", output.display()))?;
    Ok(())
}

fn stop_at_bitcode(job: &mut Job, ptx_version: u32) {
    for word in job.iter_mut() {
        if word == "-S" {
            *word = "-emit-llvm-bc".into();
        } else if word.as_encoded_bytes().starts_with(b"+ptx") {
            *word = format!("+ptx{ptx_version}").into();
        }
    }
    job.insert(2, "-flto=full".into());
    // flang cannot pass complex numbers to a function on this target, so it must divide in line.
    if !job.iter().any(|word| word.as_encoded_bytes().starts_with(b"-complex-range=")) {
        job.insert(2, "-complex-range=improved".into());
    }
}

/// The words that follow `option`.
fn after<'a>(option: &str, job: &'a Job) -> &'a [OsString] {
    job.iter().position(|word| word == option).map_or(&[], |at| &job[at + 1..])
}
