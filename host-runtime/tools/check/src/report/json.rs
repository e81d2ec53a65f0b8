//! Where a report goes as JSON.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};

use ferry_settings::Process;

use super::merged::Report;

/// The file that `--json` or `FERRY_CHECK_JSON` names.
#[derive(Debug)]
pub struct JsonFile {
    /// None for stdout.
    path: Option<PathBuf>,
    file: Option<File>,
}

impl JsonFile {
    /// This process's file for `pattern`, where `-` is stdout. Nothing is opened yet.
    pub fn new(pattern: &Path) -> Self {
        // Opening the stream again would start at its beginning, over the program's own output.
        let is_stdout = ["-", "/dev/stdout"].iter().any(|it| pattern == Path::new(it));
        let path = (!is_stdout).then(|| Process::current().file(pattern));
        // The program may change its folder before it ends.
        Self { path: path.map(|it| path::absolute(&it).unwrap_or(it)), file: None }
    }

    /// Makes sure that it can be written. What it holds stays until then.
    pub fn open(&mut self) -> io::Result<()> {
        if let (Some(path), None) = (&self.path, &self.file) {
            // If this fails, so does the opening, which says why.
            path.parent().map(fs::create_dir_all);
            let file = File::options().append(true).create(true).open(path);
            self.file = Some(file.map_err(|cause| self.failure(&cause))?);
        }
        Ok(())
    }

    /// Replaces its contents by `report`.
    pub fn write(self, report: &Report) -> io::Result<()> {
        self.write_text(&report.to_json())
    }

    /// Replaces its contents by any document.
    pub fn write_text(mut self, json: &str) -> io::Result<()> {
        self.open()?;
        let written = match &self.file {
            Some(file) if self.is_stream() => (&*file).write_all(json.as_bytes()),
            Some(file) => replace(file, json),
            None => io::stdout().write_all(json.as_bytes()),
        };
        written.map_err(|cause| self.failure(&cause))
    }

    /// Such a name may lead to a file, which then holds other output too.
    fn is_stream(&self) -> bool {
        self.path
            .as_ref()
            .is_some_and(|path| ["/dev/stderr", "/dev/fd"].iter().any(|it| path.starts_with(it)))
    }

    fn failure(&self, cause: &io::Error) -> io::Error {
        let path = self.path.as_deref().unwrap_or(Path::new("stdout"));
        io::Error::new(cause.kind(), format!("cannot write {}: {cause}", path.display()))
    }
}

fn replace(mut file: &File, text: &str) -> io::Result<()> {
    if file.metadata()?.is_file() {
        file.set_len(0)?;
    }
    file.write_all(text.as_bytes())
}
