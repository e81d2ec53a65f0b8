//! AMD's ROCm: its libraries, and the bitcode of its maths functions.

use std::path::PathBuf;

use ferry_settings::read_path;

use crate::user_tool;

/// Names the ROCm installation, where that is not `/opt/rocm`.
pub const ROOT_VARIABLE: &str = "ROCM_PATH";

/// The [`user_tool`] that `cargo xtask` installs.
pub const USER_TOOL: &str = "rocm";

/// ROCm's device libraries are not installed.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot find `ocml.bc` of ROCm's device libraries\n\
     help: install rocm-device-libs, or set {ROOT_VARIABLE} to ROCm's folder; in Ferry's source \
     tree, `cargo xtask setup rocm` installs them"
)]
pub struct Missing;

/// Where ROCm is, if it is installed as AMD ships it.
pub fn root() -> PathBuf {
    read_path(ROOT_VARIABLE).unwrap_or_else(|| "/opt/rocm".into())
}

/// The folder that holds `ocml.bc`, as clang's `--rocm-device-lib-path` takes it.
pub fn device_libraries() -> Result<PathBuf, Missing> {
    const LAYOUTS: [&str; 3] =
        ["amdgcn/bitcode", "lib/amdgcn/bitcode", "lib/x86_64-linux-gnu/amdgcn/bitcode"];
    let others = [user_tool(USER_TOOL), Some("/usr".into())].into_iter().flatten();
    let others = others.filter(|_| read_path(ROOT_VARIABLE).is_none());
    [root()]
        .into_iter()
        .chain(others)
        .flat_map(|root| LAYOUTS.map(|layout| root.join(layout)))
        .find(|folder| folder.join("ocml.bc").exists())
        .ok_or(Missing)
}

/// HIP's headers are not installed.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot find `hip/hip_runtime.h`\n\
     help: install libamdhip64-dev, or set {ROOT_VARIABLE} to ROCm's folder; in Ferry's source tree, \
     `cargo xtask setup hip` installs it"
)]
pub struct MissingHip;

/// The folder that holds `hip/hip_runtime.h`.
pub fn hip_headers() -> Result<PathBuf, MissingHip> {
    let system = read_path(ROOT_VARIABLE).is_none().then(|| "/usr".into());
    let mut folders = [root()].into_iter().chain(system).map(|it: PathBuf| it.join("include"));
    folders.find(|it| it.join("hip/hip_runtime.h").exists()).ok_or(MissingHip)
}
