//! An earlier report, whose findings no longer fail a run.

use std::fs;
use std::path::Path;

use serde::Deserialize;

use super::finding::{Finding, Location};
use super::kind::Kind;
use super::merged::Report;

/// The findings of an earlier `--json`.
#[derive(Debug, Deserialize)]
pub struct Baseline {
    findings: Vec<Known>,
}

#[derive(Debug, Deserialize)]
struct Known {
    kind: Kind,
    variable: Option<String>,
    #[serde(flatten)]
    location: Location,
}

impl Known {
    /// Lines move as a file is edited, and folders differ from one machine to the next.
    fn is_like(&self, finding: &Finding) -> bool {
        let name = |it: &Location| Some(Path::new(it.file.as_ref()?).file_name()?.to_owned());
        let (old, new) = (&self.location, &finding.location);
        (self.kind, &self.variable, name(old)) == (finding.kind, &finding.variable, name(new))
            && (old.routine() == new.routine() || old.line == new.line)
    }
}

impl Location {
    /// Its function, less the line that is part of a kernel's name.
    fn routine(&self) -> Option<&str> {
        Some(self.function.as_deref()?.trim_end_matches(|it: char| it.is_ascii_digit()))
    }
}

impl Baseline {
    /// Reads the report at `path`.
    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.display();
        let help = "help: make one with `ferry check --json FILE`";
        let text = fs::read_to_string(path)
            .map_err(|error| format!("cannot read the baseline {name}: {error}\n{help}"))?;
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| format!("{name} is no report of `ferry check`: {error}\n{help}"))
    }

    /// Marks the findings of `report` that it has. Each of its own stands for only one.
    pub fn mark(mut self, report: &mut Report) {
        // Those that have not moved choose first.
        for has_moved in [false, true] {
            for finding in report.findings.iter_mut().filter(|it| !it.in_baseline) {
                let is_it = |it: &Known| {
                    it.is_like(finding) && (has_moved || it.location.line == finding.location.line)
                };
                let found = self.findings.iter().position(is_it);
                finding.in_baseline = found.map(|at| self.findings.swap_remove(at)).is_some();
            }
        }
    }
}
