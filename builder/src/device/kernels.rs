//! Builds a crate of Rust kernels into one image, with the device runtime linked in.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use ferry_toolchain::llvm;

use super::{AMDGPU, Gpu, NVPTX, amend, read, sysroot};
use crate::{Prefix, Run, files};

/// One build of a kernel crate.
pub struct Kernels<'a> {
    /// The crate's `Cargo.toml`.
    pub manifest: &'a Path,
    /// The folder for cargo's output and other intermediate files.
    pub scratch: &'a Path,
    /// Such as `nvptx64-nvidia-cuda`.
    pub triple: &'a str,
    /// Such as `sm_90`.
    pub model: &'a str,
    /// LLVM's target features, such as `+ptx80`.
    pub features: &'a str,
    /// The N of `-fopenmp-target-debug=N`.
    pub debug: u32,
}

impl Kernels<'_> {
    /// Writes the image, as bitcode, to `output`.
    pub fn build(&self, prefix: &Prefix, output: &Path) -> Result<()> {
        let Some(gpu) = [NVPTX, AMDGPU].into_iter().find(|gpu| gpu.triple == self.triple) else {
            bail!("Rust kernels cannot be built for {}", self.triple)
        };
        let [own, amended, linked] =
            ["own.ll", "ll", "bc"].map(|end| self.scratch.join(format!("{}.{end}", self.model)));
        let (library, dependencies) = self.compile(gpu)?;
        let mut link = Command::new(llvm::tool("llvm-link")?);
        link.args(["-S", "--only-needed", "--ignore-non-bitcode", "--suppress-warnings"]);
        link.arg(library).args(dependencies).arg("-o").arg(&own).run()?;

        let context = ferry_llvm::Context::new()?;
        let module = context.parse(read(&own)?.as_bytes(), "the kernels")?;
        let exports = amend::kernels(&module, gpu, self.debug)?;
        ensure!(
            !exports.is_empty(),
            "{} has no kernel\nhelp: declare one with `ferry_device::kernel!`",
            self.manifest.display()
        );
        files::write(&amended, module.to_text())?;
        let mut link = Command::new(llvm::tool("llvm-link")?);
        link.arg(amended).arg(prefix.device_archive(gpu.triple)).arg("-o").arg(&linked).run()?;

        let mut opt = Command::new(llvm::tool("opt")?);
        opt.arg("-passes=internalize,globaldce,default<O3>,lto<O3>");
        opt.arg(format!("-internalize-public-api-list={}", exports.join(",")));
        opt.args([format!("-mcpu={}", self.model), format!("-mattr={}", self.features)]);
        files::replace(output, |draft| opt.arg(linked).arg("-o").arg(draft).run())
    }

    /// The crate's unoptimised bitcode, and the libraries that hold whatever it could not inline.
    fn compile(&self, gpu: Gpu) -> Result<(PathBuf, Vec<PathBuf>)> {
        let sysroot = sysroot::prepare(gpu)?;
        files::create_folder(self.scratch)?;
        let scratch = fs::canonicalize(self.scratch).context("cannot find the build folder")?;
        let bitcode = scratch.join(format!("{}.rustc.bc", gpu.name));
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.args(["rustc", "--quiet", "--lib", "--crate-type=rlib", "--manifest-path"]);
        gpu.configure(cargo.arg(self.manifest), &sysroot, &scratch);
        // The libraries are read from there below, wherever the user's own builds go.
        cargo.env("CARGO_BUILD_BUILD_DIR", &scratch);
        // With line tables, the virtual GPU says where a panic was.
        cargo.args(["--", "-Cdebuginfo=line-tables-only"]).arg(super::emit("llvm-bc", &bitcode));
        cargo.run()?;

        let mut libraries = files::walk(&scratch.join(gpu.triple).join("release/deps"))?;
        libraries.extend(files::walk(&sysroot.join("lib"))?);
        libraries.retain(|file| file.extension().is_some_and(|end| end == "rlib"));
        Ok((bitcode, libraries))
    }
}
