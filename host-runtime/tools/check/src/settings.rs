//! The `FERRY_CHECK*` variables.

use std::path::PathBuf;

use ferry_settings::{read, read_path, read_text, stderr};

use crate::report::{JsonFile, Suppression};

/// The names of the variables that steer checking.
pub mod variables {
    /// Turns it on.
    pub const CHECK: &str = "FERRY_CHECK";
    /// The file for the report as JSON.
    pub const JSON: &str = "FERRY_CHECK_JSON";
    /// Suppressions, with commas between them.
    pub const SUPPRESS: &str = "FERRY_CHECK_SUPPRESS";
    /// A file of suppressions.
    pub const SUPPRESSIONS: &str = "FERRY_CHECK_SUPPRESSIONS";
    /// A folder in which to leave findings for [`Report::collect`](crate::Report::collect), rather
    /// than report them.
    pub const JOURNAL: &str = "FERRY_CHECK_JOURNAL";
}

#[derive(Default)]
pub struct Settings {
    pub journal: Option<PathBuf>,
    pub json: Option<JsonFile>,
    pub suppressions: Vec<Suppression>,
}

impl Settings {
    /// `None` if checking is off.
    pub fn from_environment() -> Option<Self> {
        let journal = read_path(variables::JOURNAL);
        // `ferry check` writes the file itself.
        let json =
            read_path(variables::JSON).filter(|_| journal.is_none()).map(|it| JsonFile::new(&it));
        if journal.is_none() && !read(variables::CHECK).unwrap_or(json.is_some()) {
            return None;
        }
        let listed = read_text(variables::SUPPRESS).map(|it| Suppression::parse_list(&it));
        let filed = read_path(variables::SUPPRESSIONS).map(|it| Suppression::read_file(&it));
        let rules = |rules: Result<Vec<_>, String>| {
            rules.inspect_err(|why| stderr::warn(format_args!("ignoring suppressions: {why}"))).ok()
        };
        let suppressions = listed.into_iter().chain(filed).filter_map(rules).flatten().collect();
        Some(Self { journal, json, suppressions })
    }
}
