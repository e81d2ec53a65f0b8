//! The steps of a build that Ferry takes over from stock tools.
//!
//! Our flags give the compiler's driver a `-B` folder in which `ferry` has those tools' names. So these
//! steps also happen under `ferry flags`, CMake and pkg-config, where Ferry does not start the driver.

mod flang;
pub mod host_code;
mod intrinsic_modules;
pub mod job;
mod link;
pub mod linker;
pub mod packager;
mod partitions;
mod source;

use std::env;
use std::ffi::OsString;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;
use ferry_toolchain::{
    FLANG, LINKER_WRAPPER, LLD, NVIDIA_ASSEMBLER, NVIDIA_LINKER, OLD_PACKAGER, PACKAGER, llvm,
};

use super::scratch_folder;
use crate::child;

/// Takes a tool's arguments, and a folder for temporary files.
type Wrapper = fn(Vec<OsString>, &Path) -> Result<()>;

/// A stock tool that failed, and has said why.
#[derive(Debug, thiserror::Error)]
#[error("a tool failed with {0}")]
pub struct ToolFailed(pub ExitStatus);

/// Does a tool's work, if we were started under its name.
pub fn run_if_asked() -> Option<Result<ExitCode>> {
    let mut words = env::args_os();
    let wrapper: Wrapper = match Path::new(&words.next()?).file_name()?.to_str()? {
        PACKAGER | OLD_PACKAGER => packager::package,
        LINKER_WRAPPER => link::link,
        FLANG => flang::compile,
        NVIDIA_ASSEMBLER => flang::pass_bitcode_on,
        NVIDIA_LINKER => linker::link_for_nvidia,
        LLD => linker::link_with_lld,
        _ => return None,
    };
    llvm::follow(&parent().join("exe"));
    let arguments = super::response::expand(&Vec::from_iter(words));
    let outcome = scratch_folder().and_then(|scratch| wrapper(arguments?, scratch.path()));
    Some(exit_code(outcome))
}

/// The folder in `/proc` of the compiler's driver, which has started us.
fn parent() -> PathBuf {
    Path::new("/proc").join(parent_id().to_string())
}

/// Ends as the tool that has failed did, if one has.
pub fn exit_code(outcome: Result<()>) -> Result<ExitCode> {
    match outcome {
        Ok(()) => Ok(ExitCode::SUCCESS),
        Err(error) => error.downcast().map(|ToolFailed(status)| child::pass_on(status)),
    }
}
