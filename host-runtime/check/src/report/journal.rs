//! What one process has found so far. It is saved as it grows, since a buggy program may not end well.

use std::path::Path;
use std::{fs, io};

use ferry_settings::Process;
use serde::{Deserialize, Serialize};

use super::{Entry, Skipped};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Journal {
    pub entries: Vec<Entry>,
    pub skipped: Vec<Skipped>,
    pub launches: u64,
}

impl Journal {
    pub fn read(file: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(file)?)?)
    }

    /// Replaces this process's file in `folder`, in one step.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        let Process { host, id, .. } = Process::current();
        let [draft, file] =
            ["draft", "json"].map(|it| folder.join(format!("{host}-{id:010}.{it}")));
        fs::write(&draft, serde_json::to_vec(self)?)?;
        fs::rename(draft, file)
    }
}
