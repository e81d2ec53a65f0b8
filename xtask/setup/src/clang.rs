//! The releases of clang that Debian 12 lacks.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ferry_builder::{files, setup};
use ferry_toolchain::llvm::{MAJOR_VERSION, Release};

/// Installs clang with its libLLVM and libomp, unless it is Ferry's own release. Returns the folder for `FERRY_LLVM_DIR`.
pub fn install(release: Release) -> Result<PathBuf> {
    let number = release.0;
    if number == MAJOR_VERSION {
        return Ok(release.tool("clang")?.with_file_name(".."));
    }
    let packages = [format!("clang-{number}={number}.1"), format!("llvm-openmp={number}.1")];
    let root = setup::conda(&release.user_tool(), &[&packages[0], &packages[1]])?;
    // The package that has these names would also swap the system's C library for its own.
    for name in ["clang", "clang++"] {
        files::symlink(format!("{name}-{number}").as_ref(), &root.join("bin").join(name))?;
    }
    // clang looks for libomp's headers only among its own.
    for name in ["ompx.h", "omp-tools.h", "ompt.h"] {
        let link = root.join(format!("lib/clang/{number}/include/{name}"));
        files::symlink(&Path::new("../../../../include").join(name), &link)?;
    }
    Ok(root)
}
