//! Files that get their name only once they are whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::fd::IntoRawFd;
use std::path::{Path, PathBuf};
use std::process;

use super::Sink;
use crate::{Error, Result};

/// Removes an unfinished file.
struct Draft(PathBuf);

impl Drop for Draft {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

/// Makes `path` of what `produce` gives its sink.
pub fn write(path: &Path, produce: impl FnOnce(Sink<'_>) -> Result<()>) -> Result<()> {
    let failed = |cause| Error::write(path, cause);
    let draft = Draft(path.with_added_extension(format!("{}.partial", process::id())));
    let mut file = BufWriter::new(File::create(&draft.0).map_err(failed)?);
    produce(&mut |bytes| file.write_all(bytes).map_err(failed))?;
    let file = file.into_inner().map_err(|error| failed(error.into_error()))?;
    close(file).and_then(|()| fs::rename(&draft.0, path)).map_err(failed)
}

/// Removes `path`, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(Error::write(path, cause)),
        _ => Ok(()),
    }
}

/// A network file system may report a full disk only here, and `drop` would not tell.
fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours, and is not used again.
    match unsafe { libc::close(file.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
