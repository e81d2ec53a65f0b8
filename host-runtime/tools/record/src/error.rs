//! What can go wrong. Where LLVM's tool has a message, ours starts with it.

use std::io;
use std::path::{Path, PathBuf};

use crate::Limits;

/// The result of recording or replaying.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its first line says what failed; others give the cause, and any remedy after `help:`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file of a record is missing, damaged, or at odds with the others.
    #[error("{summary}\n{}: {cause}", path.display())]
    Read {
        /// What could not be done.
        summary: String,
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A file could not be written, and is not there.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// The record does not allow a grid.
    #[error(
        "number of {what} ({count}) is out of the allowed limits (min,max: {},{})",
        limits.min, limits.max
    )]
    OutOfLimits {
        /// `teams` or `threads`.
        what: &'static str,
        /// How many were asked for.
        count: u32,
        /// How many are allowed.
        limits: Limits,
    },
    /// This process cannot record, or cannot give the kernel what it had.
    #[error("failed to activate record replay\n{0}")]
    Activation(String),
    /// The kernel failed, or could not be started.
    #[error("failed to replay kernel\n{0}")]
    Kernel(String),
    /// The runtime or the device failed.
    #[error("{0}")]
    Runtime(ferry_runtime::Error),
}

impl Error {
    pub(crate) fn read(summary: impl ToString, path: &Path, cause: impl ToString) -> Self {
        Self::Read { summary: summary.to_string(), path: path.into(), cause: cause.to_string() }
    }

    pub(crate) fn write(path: &Path, cause: io::Error) -> Self {
        Self::Write { path: path.into(), cause }
    }
}

impl From<ferry_runtime::Error> for Error {
    fn from(error: ferry_runtime::Error) -> Self {
        Self::Runtime(error)
    }
}

impl From<ferry_runtime::plugin::Error> for Error {
    fn from(error: ferry_runtime::plugin::Error) -> Self {
        Self::Runtime(error.into())
    }
}
