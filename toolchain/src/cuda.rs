//! NVIDIA's toolkit: `ptxas` and `nvlink` for native code, libdevice for maths, and CUDA's headers.

use std::path::{Path, PathBuf};

use ferry_settings::read_path;

use crate::{find_program, user_tool};

/// Names the toolkit to use, where the usual places will not do.
pub const ROOT_VARIABLE: &str = "CUDA_PATH";

/// The [`user_tool`] that `cargo xtask` installs.
pub const USER_TOOL: &str = "cuda";

/// A part of the toolkit that is not installed.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot find `{name}` of the CUDA toolkit{}\n\
     help: set {ROOT_VARIABLE} to a toolkit's folder, or put its `ptxas` on PATH; in Ferry's source \
     tree, `cargo xtask setup cuda` installs one",
    .chosen.as_ref().map(|root| format!(" in {}", root.display())).unwrap_or_default()
)]
pub struct Missing {
    name: &'static str,
    chosen: Option<PathBuf>,
}

const LIBDEVICE: &str = "nvvm/libdevice/libdevice.10.bc";

/// The folder of a toolkit that can make native code, as clang's `--cuda-path` takes it.
pub fn toolkit() -> Result<PathBuf, Missing> {
    root_with(&["bin/ptxas", "bin/nvlink", LIBDEVICE])
}

/// The path of libdevice, the bitcode of NVIDIA's maths functions.
pub fn libdevice() -> Result<PathBuf, Missing> {
    Ok(root_with(&[LIBDEVICE])?.join(LIBDEVICE))
}

/// The folder of the headers of CUDA C++.
pub fn headers() -> Result<PathBuf, Missing> {
    let files =
        ["include/cuda_runtime.h", "include/crt/host_config.h", "include/curand_mtgp32_kernel.h"];
    let folder = root_with(&files)?.join("include");
    Ok(folder.canonicalize().unwrap_or(folder))
}

/// The first toolkit that has all `files`. A chosen one is the only one, so versions never mix.
fn root_with(files: &[&'static str]) -> Result<PathBuf, Missing> {
    let lacking = |root: &Path| files.iter().copied().find(|file| !root.join(file).exists());
    if let Some(root) = read_path(ROOT_VARIABLE) {
        return match lacking(&root) {
            None => Ok(root),
            Some(name) => Err(Missing { name, chosen: Some(root) }),
        };
    }
    let on_path = || Some(find_program("ptxas")?.canonicalize().ok()?.parent()?.parent()?.into());
    let usual = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"].map(PathBuf::from);
    [read_path("CUDA_HOME"), on_path(), user_tool(USER_TOOL)]
        .into_iter()
        .flatten()
        .chain(usual)
        .find(|root| lacking(root).is_none())
        .ok_or(Missing { name: files[0], chosen: None })
}
