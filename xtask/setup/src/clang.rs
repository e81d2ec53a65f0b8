//! The releases of clang that Debian 12 lacks.

use std::path::PathBuf;

use anyhow::Result;
use ferry_builder::{files, setup};
use ferry_toolchain::llvm::Release;

/// Installs clang with its libLLVM and libomp, and returns the folder for `FERRY_LLVM_DIR`.
pub fn install(release: Release) -> Result<PathBuf> {
    let number = release.0;
    let packages = [format!("clang-{number}={number}.1"), format!("llvm-openmp={number}.1")];
    let root = setup::conda(&release.user_tool(), &[&packages[0], &packages[1]])?;
    // The package that has these names would also swap the system's C library for its own.
    for name in ["clang", "clang++"] {
        files::symlink(format!("{name}-{number}").as_ref(), &root.join("bin").join(name))?;
    }
    Ok(root)
}
