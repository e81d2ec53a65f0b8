//! The device links of `ferry cc --aot`, which clang runs in place of its own.
//!
//! They do at build time what the JIT does at run time. So whatever runs one way runs the other,
//! including the maths of Fortran, for which clang's link has no code.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, mem};

use anyhow::{Context, Result, ensure};
use ferry_builder::files;
use ferry_jit::gpu::{AmdTarget, CudaVersion, PtxTarget, TargetId};
use ferry_toolchain::{AMD_LINKER, NVIDIA_LINKER, cuda, llvm};

use super::scratch_folder;
use crate::child;

/// Does the link, if we were started under the name of a stock linker, with its command line.
pub fn link_if_asked() -> Option<Result<ExitCode>> {
    let mut words = env::args_os();
    let link = match Path::new(&words.next()?).file_name()?.to_str()? {
        NVIDIA_LINKER => link_cubin,
        AMD_LINKER => link_code_object,
        _ => return None,
    };
    let linked = scratch_folder().and_then(|scratch| link(words.collect(), scratch.path()));
    Some(linked.map(|()| ExitCode::SUCCESS))
}

fn link_code_object(arguments: Vec<OsString>, scratch: &Path) -> Result<()> {
    let target = amd_target(&arguments).context("clang names no processor to its linker")?;
    let (bitcode, output) = link_bitcode(AMD_LINKER, arguments, scratch)?;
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

fn link_cubin(mut arguments: Vec<OsString>, scratch: &Path) -> Result<()> {
    let toolkit = cuda::toolkit()?;
    let processor = value_of("-arch", &mut arguments)?.to_string_lossy().into_owned();
    let (bitcode, output) = link_bitcode(NVIDIA_LINKER, arguments, scratch)?;

    let (ptxas, ptx, object) =
        (toolkit.join("bin/ptxas"), scratch.join("kernels.ptx"), scratch.join("kernels.o"));
    files::write(&ptx, PtxTarget::new(&processor, release(&ptxas)?).compile_ahead(&bitcode)?)?;
    run(Command::new(ptxas).args(["-c", "-arch", &processor, "-o"]).args([&object, &ptx]))?;
    let mut nvlink = Command::new(toolkit.join("bin/nvlink"));
    run(nvlink.args(["-arch", &processor, "-o"]).arg(output).arg(object))
}

/// Runs the stock `linker` as far as bitcode. Returns that, and where clang wants native code.
fn link_bitcode(
    linker: &str,
    mut arguments: Vec<OsString>,
    scratch: &Path,
) -> Result<(Vec<u8>, PathBuf)> {
    let bitcode = scratch.join("kernels.bc");
    let output = mem::replace(value_of("-o", &mut arguments)?, bitcode.clone().into());
    run(Command::new(llvm::tool(linker)?).args(arguments).arg("--lto-emit-llvm"))?;
    Ok((fs::read(bitcode).context("the device link left no bitcode")?, output.into()))
}

fn value_of<'a>(option: &str, arguments: &'a mut [OsString]) -> Result<&'a mut OsString> {
    let mut from_option = arguments.iter_mut().skip_while(|word| *word != option);
    from_option.nth(1).with_context(|| format!("clang calls its linker without {option}"))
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
