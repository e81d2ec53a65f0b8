//! The one table that a run ends in, and the log of its failures.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Error, Result};
use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;

use crate::deadline::NoTime;
use crate::machine::Unsuited;
use crate::plan::Contender;

/// Failures beyond these are only in the log.
const PRINTED_FAILURES: usize = 3;

/// Rows in the order of their first cell.
#[derive(Default)]
pub struct Report(Vec<(String, [String; Contender::ALL.len()])>);

impl Report {
    pub fn set(&mut self, row: &str, column: Contender, text: impl Into<String>) {
        let found = self.0.iter().position(|(name, _)| name == row);
        let cells = match found {
            Some(index) => &mut self.0[index].1,
            None => &mut self.0.push_mut((row.to_owned(), Default::default())).1,
        };
        cells[column as usize] = text.into();
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new();
        let columns = Contender::ALL.map(Contender::name);
        table.load_preset(ASCII_MARKDOWN).set_header([&[""], &columns[..]].concat());
        for (name, cells) in &self.0 {
            table.add_row([name].into_iter().chain(cells));
        }
        table.fmt(f)
    }
}

pub struct Log {
    pub path: PathBuf,
    file: File,
    pub failures: usize,
}

impl Log {
    pub fn create(path: PathBuf) -> Result<Self> {
        let file =
            File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, file, failures: 0 })
    }

    /// Notes what went wrong, and returns a word for its cell.
    pub fn add(&mut self, name: &str, contender: Contender, error: &Error) -> Result<&'static str> {
        let text = format!("--- {name} ({}): {error:#}\n", contender.name());
        self.file.write_all(text.as_bytes())?;
        if error.is::<Unsuited>() {
            return Ok("skipped");
        }
        self.failures += 1;
        if self.failures <= PRINTED_FAILURES {
            println!("{text}");
        }
        Ok(if error.is::<NoTime>() {
            "no time"
        } else if error.to_string().starts_with("still running") {
            "HUNG"
        } else {
            "FAILED"
        })
    }
}
