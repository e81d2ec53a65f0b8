//! Rust's `core` for a GPU. It takes a while to compile, so all checkouts share one.

use std::env;
use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ferry_toolchain::llvm::MAJOR_VERSION;
use ferry_toolchain::user_tool;

use super::Gpu;
use crate::{Fingerprint, Run, files, setup, status};

/// Every `no_std` crate depends on this one, but GPU back ends call none of its routines.
const EMPTY_BUILTINS: &str = "#![feature(compiler_builtins)]\n#![compiler_builtins]\n#![no_std]\n";

/// Builds the sysroot if need be, and returns its folder.
pub fn prepare(gpu: Gpu) -> Result<PathBuf> {
    let rustc = || Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    let mut inputs = Fingerprint::default();
    let version = rustc().arg("-vV").read()?;
    let llvm_major = version.split_once("LLVM version: ").and_then(|(_, it)| it.split('.').next());
    ensure!(
        llvm_major == Some(&MAJOR_VERSION.to_string()),
        "GPU code needs a rustc that is built on LLVM {MAJOR_VERSION}, but this one has LLVM {}\n\
         help: run `rustup toolchain install 1.95.0`, and set RUSTUP_TOOLCHAIN=1.95.0",
        llvm_major.unwrap_or("of no known version")
    );
    inputs.text(version).text(gpu.rustc_flags().join(" "));
    let name = format!("rust-core-{}-{}", gpu.name, &inputs.finish()[..12]);
    let root = user_tool(&name).context("there is no folder for tools\nhelp: set HOME")?;
    let lib = root.join("lib/rustlib").join(gpu.triple).join("lib");
    files::create_folder(&lib)?;
    let lock = File::create(root.join("lock"))?;
    lock.lock()?;
    inputs.refresh(&root.join("stamp"), &[&lib.join("libcompiler_builtins.rlib")], || {
        let core = setup::rust_src()?.join("core/src/lib.rs");
        status("Compiling", format!("core for {} in {}", gpu.triple, root.display()));
        let builtins = root.join("compiler_builtins.rs");
        files::write(&builtins, EMPTY_BUILTINS)?;
        [("core", core), ("compiler_builtins", builtins)].iter().try_for_each(|(name, source)| {
            let mut rustc = rustc();
            rustc.env("RUSTC_BOOTSTRAP", "1").args(gpu.rustc_flags()).arg(source);
            rustc.args(["--crate-name", name, "--crate-type=rlib", "--edition=2024"]);
            rustc.args([
                "--cap-lints=allow",
                "-Zforce-unstable-if-unmarked",
                "--target",
                gpu.triple,
            ]);
            rustc.arg("--sysroot").arg(&root).arg("--out-dir").arg(&lib).run()
        })
    })?;
    Ok(root)
}
