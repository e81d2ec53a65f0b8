//! The device links of `ferry cc --aot`, which clang runs in place of its own.
//!
//! They do at build time what the JIT does at run time. So whatever runs one way runs the other,
//! including the maths of Fortran, for which clang's link has no code.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ferry_builder::files;
use ferry_jit::gpu::{AmdTarget, CudaVersion, PtxTarget, TargetId};
use ferry_toolchain::{AMD_LINKER, NVIDIA_LINKER, cuda, llvm};

use super::job::{Job, run};

pub fn link_for_amd(arguments: Vec<OsString>, scratch: &Path) -> Result<()> {
    let target = amd_target(&arguments).context("clang names no processor to its linker")?;
    let (bitcode, output) =
        link_bitcode(Job { program: llvm::tool(AMD_LINKER)?, arguments }, scratch)?;
    files::write(&output, AmdTarget::for_card(&target, &bitcode)?.compile_ahead(&bitcode)?)
}

/// Clang splits `gfx90a:xnack+` into `-plugin-opt=mcpu=gfx90a` and `-plugin-opt=-mattr=+xnack`.
fn amd_target(arguments: &[OsString]) -> Option<TargetId> {
    let values = |option| arguments.iter().filter_map(move |it| it.to_str()?.strip_prefix(option));
    let features = || values("-plugin-opt=-mattr=").flat_map(|list| list.split(','));
    let feature = |name| features().rev().find_map(|it| Some(it.strip_suffix(name)? == "+"));
    let processor = values("-plugin-opt=mcpu=").next_back()?.to_owned();
    Some(TargetId { processor, sramecc: feature("sramecc"), xnack: feature("xnack") })
}

pub fn link_for_nvidia(arguments: Vec<OsString>, scratch: &Path) -> Result<()> {
    let toolkit = cuda::toolkit()?;
    let linker = Job { program: llvm::tool(NVIDIA_LINKER)?, arguments };
    let processor = linker.value("-arch")?.to_string_lossy().into_owned();
    let (bitcode, output) = link_bitcode(linker, scratch)?;

    let (ptxas, ptx, object) =
        (toolkit.join("bin/ptxas"), scratch.join("kernels.ptx"), scratch.join("kernels.o"));
    files::write(&ptx, PtxTarget::new(&processor, release(&ptxas)?).compile_ahead(&bitcode)?)?;
    run(Command::new(ptxas).args(["-c", "-arch", &processor, "-o"]).args([&object, &ptx]))?;
    let mut nvlink = Command::new(toolkit.join("bin/nvlink"));
    run(nvlink.args(["-arch", &processor, "-o"]).arg(output).arg(object))
}

/// Runs the stock `linker` as far as bitcode. Returns that, and where clang wants native code.
fn link_bitcode(mut linker: Job, scratch: &Path) -> Result<(Vec<u8>, PathBuf)> {
    let bitcode = scratch.join("kernels.bc");
    let output = linker.replace_value("-o", &bitcode)?;
    linker.arguments.push("--lto-emit-llvm".into());
    linker.run(scratch)?;
    Ok((fs::read(bitcode).context("the device link left no bitcode")?, output.into()))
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
