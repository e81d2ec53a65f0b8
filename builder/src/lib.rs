//! Builds Ferry's libraries and command into an install [`Prefix`], and Rust kernels into images.
//!
//! `cargo install`, `cargo xtask` and the tests share one recipe for the first, and `ferry rust`
//! builds kernels as the device runtime is built. Every step is quick when its inputs have not
//! changed. This crate never installs a system package.

pub mod device;
pub mod files;
mod fingerprint;
pub mod host;
pub mod package;
mod process;
pub mod rustc;
pub mod setup;
mod workspace;

use anyhow::Result;
pub use device::build as build_device;
pub use ferry_toolchain::Prefix;
pub use fingerprint::Fingerprint;
pub use process::{Run, shell_line, status};
pub use workspace::{Profile, Workspace};

/// Tells the build script of the `ferry` package which libraries the command is to carry.
pub const BUNDLE_VARIABLE: &str = "FERRY_BUNDLE";

/// Builds a whole installation in [`Workspace::prefix`].
pub fn build(workspace: &Workspace, profile: Profile) -> Result<Prefix> {
    let prefix = build_for_devices(workspace)?;
    host::build(workspace, profile, &prefix)?;
    Ok(prefix)
}

/// Builds an optimised installation that lacks only the `ferry` command.
pub fn build_libraries(workspace: &Workspace) -> Result<Prefix> {
    let prefix = build_for_devices(workspace)?;
    host::build_library(workspace, &prefix)?;
    Ok(prefix)
}

fn build_for_devices(workspace: &Workspace) -> Result<Prefix> {
    setup::require(setup::BUILD_NEEDS)?;
    rustc::check_llvm()?;
    let prefix = workspace.prefix();
    package::install(workspace, &prefix)?;
    build_device(workspace, &prefix)?;
    Ok(prefix)
}
