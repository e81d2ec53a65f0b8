//! Makes flang 22 embed bitcode for NVIDIA GPUs, which its driver has no flag for.
//!
//! The driver always compiles to PTX and runs `ptxas`. So we ask it for its jobs, amend those two,
//! and run them ourselves.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail, ensure};

use super::response;
use super::targets::Vendor;
use crate::child;

/// Does the work of `driver`, keeping its temporary files in `scratch`.
pub fn run_to_bitcode(mut driver: Command, ptx_version: u32, scratch: &Path) -> Result<ExitStatus> {
    let listing = driver.arg("-###").env("TMPDIR", scratch).output().context("cannot run flang")?;
    let lines = listing.stderr.split(|&byte| byte == b'\n');
    let (jobs, remarks): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with(b" \""));
    let remarks = remarks.into_iter().map(String::from_utf8_lossy);
    let mut failed = !listing.status.success();
    for remark in remarks.filter(|line| line.contains("warning: ") || line.contains("error: ")) {
        failed |= remark.contains("error: ");
        eprintln!("{remark}");
    }
    ensure!(!failed, "flang refused its command line");
    for job in jobs {
        let status = run_job(response::split(job), ptx_version)?;
        if !status.success() {
            return Ok(status);
        }
    }
    Ok(ExitStatus::default())
}

fn run_job(mut words: Vec<OsString>, ptx_version: u32) -> Result<ExitStatus> {
    let after = |option: &str| words.iter().position(|word| word == option).map(|at| at + 1);
    if Path::new(&words[0]).ends_with("ptxas") {
        let paths = after("--output-file").and_then(|at| words.get(at..at + 2));
        let [output, input] = paths.unwrap_or_default() else {
            bail!("flang calls ptxas in a way that Ferry does not know");
        };
        fs::copy(input, output).with_context(|| format!("cannot write {}", output.display()))?;
        return Ok(ExitStatus::default());
    }
    if after("-triple").and_then(|at| words.get(at)).is_some_and(|to| to == Vendor::Nvidia.triple())
    {
        for word in &mut words {
            if word == "-S" {
                *word = "-emit-llvm-bc".into();
            } else if word.as_encoded_bytes().starts_with(b"+ptx") {
                *word = format!("+ptx{ptx_version}").into();
            }
        }
        words.insert(2, "-flto=full".into());
        // flang cannot pass complex numbers to a function on this target, so it must divide in line.
        if !words.iter().any(|word| word.as_encoded_bytes().starts_with(b"-complex-range=")) {
            words.insert(2, "-complex-range=improved".into());
        }
    }
    child::run(Command::new(&words[0]).args(&words[1..]))
}
