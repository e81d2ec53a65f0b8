//! The device link of `ferry cc --aot` for NVIDIA GPUs, which clang runs in place of its own.
//!
//! It does at build time what the JIT does at run time, then runs `ptxas` and `nvlink`. So whatever
//! runs one way runs the other, including the maths of Fortran, for which clang's link has no code.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs, mem};

use anyhow::{Context, Result, ensure};
use ferry_jit::gpu::{CudaVersion, PtxTarget};
use ferry_toolchain::{cuda, llvm};

use crate::child;

const STOCK_LINKER: &str = "clang-nvlink-wrapper";

/// Our arguments, if we were started under the name of that linker.
pub fn arguments() -> Option<Vec<OsString>> {
    let mut words = env::args_os();
    Path::new(&words.next()?).ends_with(STOCK_LINKER).then(|| words.collect())
}

/// Takes the stock linker's command line, and writes the cubin that it asks for.
pub fn link(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    let toolkit = cuda::toolkit()?;
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    let [bitcode, ptx, object] =
        ["bc", "ptx", "o"].map(|end| scratch.path().join(format!("kernels.{end}")));
    let processor = value_of("-arch", &mut arguments)?.to_string_lossy().into_owned();
    let output = mem::replace(value_of("-o", &mut arguments)?, bitcode.clone().into());
    run(Command::new(llvm::tool(STOCK_LINKER)?).args(arguments).arg("--lto-emit-llvm"))?;

    let ptxas = toolkit.join("bin/ptxas");
    let bitcode = fs::read(bitcode).context("the device link left no bitcode")?;
    let text = PtxTarget::new(&processor, release(&ptxas)?).compile_ahead(&bitcode)?;
    fs::write(&ptx, text).with_context(|| format!("cannot write {}", ptx.display()))?;
    run(Command::new(ptxas).args(["-c", "-arch", &processor, "-o"]).args([&object, &ptx]))?;
    let mut nvlink = Command::new(toolkit.join("bin/nvlink"));
    run(nvlink.args(["-arch", &processor, "-o"]).arg(output).arg(object))?;
    Ok(ExitCode::SUCCESS)
}

fn value_of<'a>(option: &str, arguments: &'a mut [OsString]) -> Result<&'a mut OsString> {
    let mut from_option = arguments.iter_mut().skip_while(|word| *word != option);
    from_option.nth(1).with_context(|| format!("clang calls {STOCK_LINKER} without {option}"))
}

fn run(command: &mut Command) -> Result<()> {
    let status = child::run(command)?;
    ensure!(status.success(), "`{}` failed with {status}", command.get_program().display());
    Ok(())
}

fn release(ptxas: &Path) -> Result<CudaVersion> {
    let banner = Command::new(ptxas).arg("--version").output();
    let release = banner.ok().and_then(|banner| {
        let text = String::from_utf8(banner.stdout).ok()?;
        let (major, minor) = text.split_once("release ")?.1.split_once(',')?.0.split_once('.')?;
        Some(CudaVersion { major: major.parse().ok()?, minor: minor.parse().ok()? })
    });
    release.with_context(|| {
        format!(
            "`{} --version` names no CUDA release\nhelp: set {} to a working toolkit",
            ptxas.display(),
            cuda::ROOT_VARIABLE
        )
    })
}
