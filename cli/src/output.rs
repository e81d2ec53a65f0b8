//! A file that is known to be writable before the work for it starts, and appears only when whole.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempPath;

pub struct Output {
    path: PathBuf,
    file: File,
    /// What becomes `path`. A pipe or a terminal is written directly.
    draft: Option<TempPath>,
}

impl Output {
    /// Refuses to replace one of `inputs`.
    pub fn create(path: &Path, inputs: &[PathBuf]) -> Result<Self> {
        let real = path.canonicalize().ok();
        ensure!(
            real.is_none() || inputs.iter().all(|input| input.canonicalize().ok() != real),
            "{} is both read and written\nhelp: give the output another name",
            path.display()
        );
        let open = || {
            let is_stream =
                ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|it| path.starts_with(it));
            if is_stream || path.metadata().is_ok_and(|it| !it.is_file()) {
                return Ok(Self {
                    path: path.into(),
                    file: File::options().append(true).open(path)?,
                    draft: None,
                });
            }
            let path = real.map_or_else(|| std::path::absolute(path), Ok)?;
            let folder = path.parent().unwrap_or(&path);
            fs::create_dir_all(folder)?;
            let mut builder = tempfile::Builder::new();
            builder.prefix(".ferry-").permissions(Permissions::from_mode(0o666));
            let (file, draft) = builder.tempfile_in(folder)?.into_parts();
            io::Result::Ok(Self { path, file, draft: Some(draft) })
        };
        open().with_context(|| format!("cannot write {}", path.display()))
    }

    /// The folder that it will be in, if it is a plain file.
    pub fn folder(&self) -> Option<&Path> {
        self.draft.as_ref()?.parent()
    }

    pub fn write(self, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
        let write = || {
            let mut buffered = BufWriter::with_capacity(1 << 16, &self.file);
            fill(&mut buffered)?;
            buffered.flush()?;
            anyhow::Ok(self.draft.map_or(Ok(()), |draft| draft.persist(&self.path))?)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}
