//! Builds the device runtime: rustc to unoptimised IR, [`amend`], then LLVM's own tools.
//!
//! rustc must not optimise it, because it does not know that threads have to reach barriers together.

mod amend;
mod complex;
mod kernels;
mod sysroot;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ferry_llvm::ir::Function;
use ferry_toolchain::llvm;
pub use kernels::Kernels;

use self::complex::{Form, Passing};
use crate::{Fingerprint, Prefix, Run, Workspace, files, status};

const PACKAGE: &str = "ferry-device-rtl";

/// A family of GPUs, for all of which one library serves.
#[derive(Clone, Copy)]
struct Gpu {
    name: &'static str,
    triple: &'static str,
    /// rustc wants some model. It is removed from the result.
    model: &'static str,
    /// The address space that rustc gives statics.
    global_space: u32,
    kernel_convention: u32,
    /// What the driver supplies.
    imports: &'static [&'static str],
    /// How its compilers call the functions of complex numbers.
    complex_forms: &'static [Form],
}

const NVPTX: Gpu = Gpu {
    name: "nvptx",
    triple: "nvptx64-nvidia-cuda",
    model: "sm_70",
    imports: &["free", "malloc"],
    global_space: 0,
    kernel_convention: Function::PTX_KERNEL_CONVENTION,
    complex_forms: &[
        Form { affixes: ["", ""], real: "double", passing: Passing::ByAddress },
        Form { affixes: ["", "f"], real: "float", passing: Passing::ByAddress },
    ],
};
const AMDGPU: Gpu = Gpu {
    name: "amdgpu",
    triple: "amdgcn-amd-amdhsa",
    model: "gfx900",
    global_space: 1,
    kernel_convention: Function::AMDGPU_KERNEL_CONVENTION,
    imports: &[],
    complex_forms: &[
        Form { affixes: ["", ""], real: "double", passing: Passing::Parts },
        Form { affixes: ["", "f"], real: "float", passing: Passing::Words },
        // flang calls these of ROCm's library, but not as that defines them.
        Form { affixes: ["__ocml_", "_f64"], real: "double", passing: Passing::Structure },
        Form { affixes: ["__ocml_", "_f32"], real: "float", passing: Passing::Structure },
    ],
};

/// What every image is left to find: dynamic shared memory, and the maths that the JIT supplies.
const COMMON_IMPORTS: &str =
    "__ferry_dynamic_shared asinh atan2 cos cosh exp log log1p sin sinh tan";

impl Gpu {
    /// The flags for every crate. Nothing is left to link, because each crate gets its own copy of
    /// what it uses from the others; and a panic is a bare trap.
    fn rustc_flags(self) -> Vec<String> {
        let flags = [
            "-Copt-level=2",
            "-Cno-prepopulate-passes",
            "-Clinker-plugin-lto",
            "-Ccodegen-units=1",
            "-Cdebuginfo=0",
            "-Zunstable-options",
            "-Cpanic=immediate-abort",
            "-Zcross-crate-inline-threshold=always",
            "-Csymbol-mangling-version=v0",
        ];
        flags
            .into_iter()
            .map(String::from)
            .chain([format!("-Ctarget-cpu={}", self.model)])
            .collect()
    }

    /// Points a cargo command at this GPU, building into `folder`.
    fn configure(self, cargo: &mut Command, sysroot: &Path, folder: &Path) {
        let mut flags = self.rustc_flags();
        flags.retain(|flag| !flag.starts_with("-Cdebuginfo"));
        // This pass of rustc's own copies a barrier into both arms of a branch.
        flags.push("-Zmir-enable-passes=-JumpThreading".into());
        flags.push(format!("--sysroot={}", sysroot.display()));
        cargo.args(["--release", "--target", self.triple, "--config", "profile.release.lto=false"]);
        cargo.arg("--target-dir").arg(folder);
        cargo.env("RUSTC_BOOTSTRAP", "1").env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    }

    /// `cargo <subcommand>` for the device runtime on this GPU.
    fn cargo(self, workspace: &Workspace, subcommand: &str) -> Result<Command> {
        let mut cargo = workspace.cargo(subcommand);
        let folder = workspace.target().join("device").join(self.name);
        self.configure(
            cargo.args(["--quiet", "--package", PACKAGE]),
            &sysroot::prepare(self)?,
            &folder,
        );
        Ok(cargo)
    }
}

/// Builds the device runtime for every triple into `prefix`.
pub fn build(workspace: &Workspace, prefix: &Prefix) -> Result<()> {
    std::thread::scope(|scope| {
        let amdgpu = scope.spawn(|| build_for(AMDGPU, workspace, prefix));
        build_for(NVPTX, workspace, prefix)?;
        amdgpu.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    files::copy(&bitcode_path(NVPTX, workspace), &prefix.nvptx_bitcode())
}

/// Runs clippy on the code that only GPUs compile.
pub fn lint(workspace: &Workspace) -> Result<()> {
    [NVPTX, AMDGPU].into_iter().try_for_each(|gpu| {
        gpu.cargo(workspace, "clippy")?
            .args(["--package", "example-kernels", "--", "-D", "warnings"])
            .run()
    })
}

fn bitcode_path(gpu: Gpu, workspace: &Workspace) -> PathBuf {
    workspace.target().join(format!("device/libomptarget-{}.bc", gpu.name))
}

fn build_for(gpu: Gpu, workspace: &Workspace, prefix: &Prefix) -> Result<()> {
    let bitcode = bitcode_path(gpu, workspace);
    let mut inputs = Fingerprint::default();
    for folder in ["abi", "device-rtl", "builder/src/device", "host-runtime/llvm/src"] {
        for file in files::walk(&workspace.root().join(folder))? {
            inputs.content(&file)?;
        }
    }
    inputs.metadata(&llvm::tool("opt")?)?.content(&workspace.root().join("rust-toolchain.toml"))?;
    let archive = bitcode.with_extension("a");
    inputs.refresh(&bitcode.with_extension("stamp"), &[&bitcode, &archive], || {
        status("Compiling", format!("the device runtime for {}", gpu.triple));
        compile(gpu, workspace, &bitcode)?;
        check_imports(gpu, &bitcode)?;
        files::replace(&archive, |draft| {
            Command::new(llvm::tool("llvm-ar")?).arg("rcsD").arg(draft).arg(&bitcode).run()
        })
    })?;
    files::copy(&archive, &prefix.device_archive(gpu.triple))
}

fn compile(gpu: Gpu, workspace: &Workspace, bitcode: &Path) -> Result<()> {
    let [from_rustc, amended] =
        ["rustc.ll", "ll"].map(|extension| bitcode.with_extension(extension));
    gpu.cargo(workspace, "rustc")?
        .args(["--", "-Zfewer-names"])
        .arg(emit("llvm-ir", &from_rustc))
        .run()?;

    let context = ferry_llvm::Context::new()?;
    let mut module = context.parse(read(&from_rustc)?.as_bytes(), PACKAGE)?;
    let part = |name| read(&workspace.root().join(format!("device-rtl/src/arch/{name}.ll")));
    let added =
        part("common")? + &part(gpu.name)? + &complex::entry_points(&module, gpu.complex_forms);
    amend::library(&mut module, gpu, &added)?;
    files::write(&amended, module.to_text())?;
    // Vectors of state would hide its fields from OpenMPOpt, and unrolling is for the final link.
    let mut opt = Command::new(llvm::tool("opt")?);
    opt.args(["-passes=thinlto-pre-link<O2>,strip-dead-prototypes", "-vectorize-slp=false"]);
    opt.arg("-disable-loop-unrolling");
    files::replace(bitcode, |draft| opt.arg(&amended).arg("-o").arg(draft).run())
}

/// rustc's option that writes the output of this `kind` to `path`.
fn emit(kind: &str, path: &Path) -> OsString {
    OsString::from_iter([format!("--emit={kind}=").as_ref(), path.as_os_str()])
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// A symbol that nobody defines would otherwise show only when a user's program fails to link.
fn check_imports(gpu: Gpu, bitcode: &Path) -> Result<()> {
    let mut nm = Command::new(llvm::tool("llvm-nm")?);
    let undefined = nm.args(["--undefined-only", "--just-symbol-name"]).arg(bitcode).read()?;
    let is_expected =
        |name: &&str| gpu.imports.contains(name) || COMMON_IMPORTS.split(' ').any(|it| it == *name);
    let missing: Vec<_> = undefined.lines().filter(|name| !is_expected(name)).collect();
    ensure!(
        missing.is_empty(),
        "the device runtime for {} needs {}, which nothing defines\n\
         help: it can use only those parts of `core` that are generic or can be inlined",
        gpu.triple,
        missing.join(", ")
    );
    Ok(())
}
