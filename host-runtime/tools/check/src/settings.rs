//! The `FERRY_CHECK*` variables.

use std::path::PathBuf;

use ferry_settings::{read, read_path, read_text, stderr};

use crate::report::{Checks, JsonFile, Suppression};

/// The names of the variables that steer checking.
pub mod variables {
    /// Turns it on.
    pub const CHECK: &str = "FERRY_CHECK";
    /// The groups of checks to run.
    pub const CHECKS: &str = "FERRY_CHECK_CHECKS";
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
    pub checks: Checks,
    pub journal: Option<PathBuf>,
    pub json: Option<JsonFile>,
    pub suppressions: Vec<Suppression>,
}

impl Settings {
    /// `None` if checking is off. It says nothing of a bad list.
    pub fn checks_from_environment() -> Option<Checks> {
        let is_on = read_path(variables::JOURNAL).is_some()
            || read(variables::CHECK).unwrap_or(read_path(variables::JSON).is_some());
        is_on.then(|| {
            read_text(variables::CHECKS).and_then(|it| it.parse().ok()).unwrap_or_default()
        })
    }

    /// `None` if checking is off.
    pub fn from_environment() -> Option<Self> {
        let (checks, journal) = (Self::checks_from_environment()?, read_path(variables::JOURNAL));
        // `ferry check` writes the file itself.
        let json =
            read_path(variables::JSON).filter(|_| journal.is_none()).map(|it| JsonFile::new(&it));
        let listed = read_text(variables::SUPPRESS).map(|it| Suppression::parse_list(&it));
        let filed = read_path(variables::SUPPRESSIONS).map(|it| Suppression::read_file(&it));
        let rules = |rules: Result<Vec<_>, String>| {
            rules.inspect_err(|why| stderr::warn(format_args!("ignoring suppressions: {why}"))).ok()
        };
        let suppressions = listed.into_iter().chain(filed).filter_map(rules).flatten().collect();
        if let Some(Err(why)) = read_text(variables::CHECKS).map(|it| it.parse::<Checks>()) {
            stderr::warn(format_args!("ignoring {}: {why}", variables::CHECKS));
        }
        Some(Self { checks, journal, json, suppressions })
    }
}
