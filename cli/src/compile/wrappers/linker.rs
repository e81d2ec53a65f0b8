//! The device links, which clang runs in place of its own.
//!
//! The stock linkers stop at bitcode, before they would miss any symbol, so that is checked here. With
//! `--aot`, these then do at build time what the JIT does at run time. So whatever runs one way runs
//! the other, including the maths of Fortran, for which clang's link has no code.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ferry_builder::files;
use ferry_jit::gpu::{AmdTarget, CudaVersion, PtxTarget, TargetId};
use ferry_toolchain::{LLD, NVIDIA_LINKER, cuda, llvm};

use super::job::{Job, run};
use super::partitions;

/// The option that asks a linker for an image of bitcode.
pub const STOP_AT_BITCODE: &str = "--lto-emit-llvm";

/// The link would pack all shared variables into one nameless structure, in which tools could not tell
/// the program's from the runtime's. The code generator for a card packs them anyway.
pub const PACK_SHARED_VARIABLES: &str = "-amdgpu-enable-lower-module-lds";

/// lld links for AMD GPUs and for the `host` device.
pub fn link_with_lld(arguments: Vec<OsString>, scratch: &Path) -> Result<()> {
    let target = amd_target(&arguments);
    let mut linker = Job { program: llvm::tool(LLD)?, arguments };
    // Only for a processor does clang name an emulation.
    if linker.has("-m") {
        linker.arguments.retain(|word| !is_instrumenting_runtime(word.as_ref()));
        return linker.run(scratch);
    }
    linker.arguments.push(format!("--plugin-opt={PACK_SHARED_VARIABLES}=false").into());
    link(linker, scratch, |bitcode, output| {
        let target = target.context("clang names no processor to its linker")?;
        files::write(output, AmdTarget::for_card(&target, bitcode)?.compile_ahead(bitcode)?)
    })
}

/// clang hands the `host` device every archive of the program, such as a sanitizer's runtime, of which
/// a process can have only one.
pub fn is_instrumenting_runtime(input: &Path) -> bool {
    let name = input.file_name().unwrap_or_default().to_string_lossy();
    name.strip_prefix("libclang_rt.").is_some_and(|rest| !rest.starts_with("builtins"))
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
    let linker = Job { program: llvm::tool(NVIDIA_LINKER)?, arguments };
    let processor = linker.value("-arch")?.to_string_lossy().into_owned();
    link(linker, scratch, |bitcode, output| make_cubin(bitcode, &processor, output, scratch))
}

pub fn make_cubin(bitcode: &[u8], processor: &str, output: &Path, scratch: &Path) -> Result<()> {
    let toolkit = cuda::toolkit()?;
    let (ptxas, ptx, object) =
        (toolkit.join("bin/ptxas"), scratch.join("kernels.ptx"), scratch.join("kernels.o"));
    files::write(&ptx, PtxTarget::new(processor, release(&ptxas)?).compile_ahead(bitcode)?)?;
    run(Command::new(ptxas).args(["-c", "-arch", processor, "-o"]).args([&object, &ptx]))?;
    let mut nvlink = Command::new(toolkit.join("bin/nvlink"));
    run(nvlink.args(["-arch", processor, "-o"]).arg(output).arg(object))
}

/// Runs the stock `linker` as far as bitcode. If clang wants native code, `compile` writes that.
fn link(
    mut linker: Job,
    scratch: &Path,
    compile: impl FnOnce(&[u8], &Path) -> Result<()>,
) -> Result<()> {
    let (path, wants_bitcode) = (scratch.join("kernels.bc"), linker.has(STOP_AT_BITCODE));
    let output = PathBuf::from(linker.replace_value("-o", &path)?);
    linker.arguments.push(STOP_AT_BITCODE.into());
    let bitcode = partitions::link(&linker, scratch)?;
    check_complete(&bitcode)?;
    if wants_bitcode { files::write(&output, bitcode) } else { compile(&bitcode, &output) }
}

pub fn check_complete(bitcode: &[u8]) -> Result<()> {
    let missing = ferry_plugin_vgpu::undefined_symbols(bitcode)?;
    let any = |start| missing.iter().any(|it| it.starts_with(start));
    let help = if any("`_Fortran") {
        "Ferry's device runtime has only a part of flang's; do that operation on the host"
    } else if ["`__asan", "`__cyg_profile", "`__llvm_profile", "`mcount"].into_iter().any(any) {
        "put `-Xarch_host` before each flag that instruments the program, as `ferry cc` does"
    } else if missing.iter().any(|it| it.contains("omp_task_entry")) {
        "a task in a kernel can use a global variable only if that is `declare target`, as clang \
         does not hand it the mapped copy; or else use a local pointer to the variable"
    } else {
        "put each definition under `omp declare target`, and link the file that has it"
    };
    let list = missing.join("\n  ");
    ensure!(
        missing.is_empty(),
        "no device code defines what the kernels use:\n  {list}\nhelp: {help}"
    );
    Ok(())
}

fn release(ptxas: &Path) -> Result<CudaVersion> {
    let banner = Command::new(ptxas).arg("--version").output();
    let release =
        banner.ok().and_then(|it| CudaVersion::of_banner(str::from_utf8(&it.stdout).ok()?));
    release.with_context(|| {
        format!(
            "`{} --version` names no CUDA release\nhelp: set {} to a working toolkit",
            ptxas.display(),
            cuda::ROOT_VARIABLE
        )
    })
}
