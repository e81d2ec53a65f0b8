//! Builds Ferry's libraries and command into an install [`Prefix`].
//!
//! This is a library so that `cargo xtask`, the test harness and the `ferry` package's build script
//! share one recipe. Every step is quick when its inputs have not changed. Only [`setup`] installs
//! tools, and only when it is asked to.

pub mod device;
pub mod files;
mod fingerprint;
pub mod host;
pub mod llvm19;
mod process;
pub mod setup;
pub mod vendor;
mod workspace;

use anyhow::Result;
pub use ferry_toolchain::Prefix;
pub use fingerprint::Fingerprint;
pub use process::{Run, shell_line, status};
pub use workspace::{Profile, Workspace};

/// Builds a whole installation in [`Workspace::prefix`].
pub fn build(workspace: &Workspace, profile: Profile) -> Result<Prefix> {
    let prefix = workspace.prefix();
    build_device(workspace, &prefix)?;
    host::build(workspace, profile, &prefix)?;
    Ok(prefix)
}

/// Builds the device runtime for every triple into `prefix`.
pub fn build_device(workspace: &Workspace, prefix: &Prefix) -> Result<()> {
    device::build(workspace, prefix)
}
