//! What one process has found so far. It is saved as it grows, since a buggy program may not end well.

use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::finding::{Entry, Skipped};
use super::process::Process;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Journal {
    pub entries: Vec<Entry>,
    pub skipped: Vec<Skipped>,
    pub process: Process,
    /// Its file's name, once it has been saved.
    #[serde(skip)]
    name: Option<String>,
}

impl Journal {
    pub fn read(file: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(file)?)?)
    }

    /// Replaces this process's file in `folder`, in one step.
    pub fn save(&mut self, folder: &Path) -> io::Result<()> {
        let name = self.name.get_or_insert_with(|| {
            // An id is used again after `exec`, in a container, and by a long script.
            let Process { host, id, .. } = &self.process;
            let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
            format!("{host}-{id:010}-{time:020}")
        });
        let [draft, file] = ["draft", "json"].map(|it| folder.join(format!("{name}.{it}")));
        fs::write(&draft, serde_json::to_vec(self)?)?;
        fs::rename(draft, file)
    }
}
