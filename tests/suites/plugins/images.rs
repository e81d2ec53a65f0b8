//! `kernels.c` and other small sources, compiled once for each target.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ferry_builder::Fingerprint;
use ferry_tests::{Finish, build_once, cache_folder, command, source_path};
use ferry_toolchain::llvm;

pub fn host() -> Result<PathBuf> {
    kernels("kernels.so", &["-shared", "-fPIC"])
}

pub fn nvptx() -> Result<PathBuf> {
    let target = ["--target=nvptx64-nvidia-cuda", "-march=sm_80", "--cuda-feature=+ptx74"];
    kernels("kernels-nvptx.bc", &[&target[..], &["-nogpulib", "-emit-llvm", "-c"]].concat())
}

pub fn amdgpu() -> Result<PathBuf> {
    let target = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a"];
    kernels("kernels-amdgpu.bc", &[&target[..], &["-nogpulib", "-emit-llvm", "-c"]].concat())
}

/// `kernels.c`, as clang compiles it with `flags`.
pub fn kernels(name: &str, flags: &[&str]) -> Result<PathBuf> {
    let source = source_path("tests/suites/plugins/kernels.c");
    made_by(&llvm::tool("clang")?, &[&["-O2", "-ffreestanding"], flags].concat(), &source, name)
}

/// The file called `name` that `tool FLAGS INPUT -o` makes.
pub fn made_by(tool: &Path, flags: &[&str], input: &Path, name: &str) -> Result<PathBuf> {
    let output = cache_folder().join("plugins").join(name);
    let mut inputs = Fingerprint::default();
    inputs.metadata(tool)?.text(flags.join(" ")).content(input)?;
    build_once(&inputs, &output, || {
        command(tool).args(flags).arg(input).arg("-o").arg(&output).succeed().map(drop)
    })?;
    Ok(output)
}
