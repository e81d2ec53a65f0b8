//! Runs flang's jobs, for which its driver has too few flags.
//!
//! The driver cannot give a device its own options, and for NVIDIA it always compiles to PTX and runs
//! `ptxas`, where we want bitcode. A GPU's job also stops before the optimiser, for the repairs.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use ferry_jit::llvm;
use ferry_repairs::flang::ieee_module;
use ferry_toolchain::FLANG;

use super::intrinsic_modules;
use super::job::{self, Job};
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
    let Some(vendor) = vendor else { return job.run(scratch) };
    job.arguments.retain(|word| !host_only::is_for_host(&word.to_string_lossy()));
    job.add_defaults(ferry_repairs::options(ferry_repairs::Job::Gpu, compiler));
    if vendor == Vendor::Nvidia {
        job.add_defaults(ferry_repairs::options(ferry_repairs::Job::Nvptx, compiler));
        stop_at_bitcode(&mut job)?;
    }
    if ACTIONS.iter().any(|it| job.has(it)) && job.value("-x")? != "ir" {
        let repaired = repaired_code(job.clone(), scratch)?;
        job.replace_value("-x", "ir")?;
        job.replace_input(repaired);
    }
    job.run(scratch)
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

/// Runs the front end of `job` alone, and returns the file of its repaired bitcode.
fn repaired_code(mut job: Job, scratch: &Path) -> Result<OsString> {
    let unoptimised = scratch.join("unoptimised.bc");
    job.arguments.retain(|word| !ACTIONS.iter().any(|it| word == it));
    job.add_defaults(NO_LLVM_PASSES.into_iter().chain(["-emit-llvm-bc"]));
    job.replace_value("-o", &unoptimised)?;
    job.run(scratch)?;
    let context = llvm::Context::new()?;
    Ok(job::repair(&job::read_module(&context, &unoptimised)?, scratch)?.into())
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
