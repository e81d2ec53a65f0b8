//! Rust's `core` for a GPU. It takes a while to compile, so all checkouts share one.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ferry_toolchain::llvm::MAJOR_VERSION;

use super::Gpu;
use crate::{Fingerprint, Run, files, rustc, setup, status};

/// Every `no_std` crate depends on this one, but GPU back ends call none of its routines.
const EMPTY_BUILTINS: &str = "#![feature(compiler_builtins)]\n#![compiler_builtins]\n#![no_std]\n";

/// Builds the sysroot if need be, and returns its folder.
pub fn prepare(gpu: Gpu) -> Result<PathBuf> {
    let mut inputs = Fingerprint::default();
    let banner = rustc::banner()?;
    let llvm_major = rustc::llvm_major(&banner)?;
    ensure!(
        llvm_major == MAJOR_VERSION,
        "GPU code needs a rustc that is built on LLVM {MAJOR_VERSION}, but this one has LLVM {llvm_major}\n\
         help: run `rustup toolchain install 1.95.0`, and set RUSTUP_TOOLCHAIN=1.95.0"
    );
    inputs.text(banner).text(gpu.rustc_flags().join(" "));
    let (root, _lock) =
        setup::lock_tool(&format!("rust-core-{}-{}", gpu.name, &inputs.finish()[..12]))?;
    let lib = root.join("lib/rustlib").join(gpu.triple).join("lib");
    files::create_folder(&lib)?;
    inputs.refresh(&root.join("stamp"), &[&lib.join("libcompiler_builtins.rlib")], || {
        let core = setup::rust_src()?.join("core/src/lib.rs");
        status("Compiling", format!("core for {} in {}", gpu.triple, root.display()));
        let builtins = root.join("compiler_builtins.rs");
        files::write(&builtins, EMPTY_BUILTINS)?;
        [("core", core), ("compiler_builtins", builtins)].iter().try_for_each(|(name, source)| {
            let mut rustc = rustc::command();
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
