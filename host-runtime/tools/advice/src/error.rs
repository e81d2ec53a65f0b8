//! What can go wrong.

use std::io;
use std::path::{Path, PathBuf};

/// A file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// It holds something else.
    #[error(
        "{} is not a profile as Ferry writes it\n\
         help: give the unchanged file from LIBOMPTARGET_PROFILE, `--timeline` or `--json`",
        .0.display()
    )]
    Foreign(PathBuf),
    /// Its format is of a later version.
    #[error("{} was written by a newer Ferry\nhelp: use that version to read it", .0.display())]
    Newer(PathBuf),
    /// The joined timeline cannot be written.
    #[error(transparent)]
    Write(io::Error),
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Read { path: path.into(), cause }
    }
}
