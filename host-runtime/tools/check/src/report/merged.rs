//! The findings of a whole run: one for each cause.

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::finding::{Entry, Finding, Skipped};
use super::journal::Journal;
use super::process::{Ending, Process};
use super::suppression::Suppression;

/// What checking a program found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The bugs, in the order in which they were found.
    pub findings: Vec<Finding>,
    /// What may well be meant.
    pub notes: Vec<Finding>,
    /// How many findings the suppressions hid.
    pub suppressed: usize,
    /// What was not looked for.
    pub skipped: Vec<Skipped>,
    /// How many kernels ran.
    pub launches: u64,
    /// The processes, and how each ended.
    pub processes: Vec<Process>,
    /// The suppressions that matched nothing.
    pub unused_suppressions: Vec<String>,
}

impl Report {
    /// Merges what the processes of one run left in `folder`, their `FERRY_CHECK_JOURNAL`.
    pub fn collect(folder: &Path, suppressions: &[Suppression]) -> io::Result<Self> {
        let files = folder.read_dir()?.map(|entry| Ok(entry?.path()));
        let mut files = files.collect::<io::Result<Vec<PathBuf>>>()?;
        files.retain(|file| file.extension().is_some_and(|it| it == "json"));
        files.sort();
        let journals: Vec<_> =
            files.iter().map(|file| Journal::read(file)).collect::<Result<_, _>>()?;
        Ok(Self::assemble(&journals, suppressions))
    }

    pub(crate) fn assemble(journals: &[Journal], suppressions: &[Suppression]) -> Self {
        let mut report = Self::default();
        let mut entries = Vec::new();
        for (index, Journal { process, entries: own, .. }) in journals.iter().enumerate() {
            if let Some(earlier) = report.processes.last_mut()
                && earlier.is(process)
                && earlier.ended == Ending::Unknown
            {
                earlier.ended = Ending::Exec;
            }
            report.processes.push(process.clone());
            report.launches += process.launches;
            for entry in own.iter().filter(|it| !it.is_withdrawn) {
                let finding = &mut entries.push_mut(entry.clone()).finding;
                (finding.command, finding.rank) = (process.command.clone(), process.rank);
                finding.processes = vec![index];
            }
        }
        let is_used = |rule: &Suppression| entries.iter().any(|it| rule.matches(&it.finding));
        let unused = suppressions.iter().filter(|rule| !is_used(rule));
        report.unused_suppressions = unused.map(Suppression::to_string).collect();
        for (entry, is_hidden) in merge(entries.iter(), suppressions) {
            match (is_hidden, entry.is_note) {
                (false, false) => report.findings.push(entry.finding),
                (false, true) => report.notes.push(entry.finding),
                (true, is_note) => report.suppressed += usize::from(!is_note),
            }
        }
        for device in journals.iter().flat_map(|it| &it.skipped) {
            if !report.skipped.contains(device) {
                report.skipped.push(device.clone());
            }
        }
        report.skipped.sort_by_key(|it| it.device == Skipped::HOST_CODE);
        report
    }

    /// Adds what the parent of a `process` knows of its end.
    pub fn add_ending(&mut self, process: Process) {
        match self.processes.iter_mut().rfind(|it| it.is(&process)) {
            Some(own) => {
                (own.ended, own.status, own.signal) =
                    (process.ended, process.status, process.signal)
            }
            None => self.processes.push(process),
        }
    }

    /// The findings that no baseline has.
    pub fn new_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|it| !it.in_baseline)
    }

    /// The report as a JSON document.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report has only text and numbers") + "\n"
    }
}

/// The same mistake shows on several lines of a kernel, and on one line in several kernels. Gives an
/// entry for each mistake, and whether a rule hides it at any of its lines.
fn merge<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    suppressions: &[Suppression],
) -> Vec<(Entry, bool)> {
    let mut merged: Vec<(Entry, bool)> = Vec::new();
    for entry in entries {
        let new = &entry.finding;
        let is_hidden = suppressions.iter().any(|rule| rule.matches(new));
        let is_same = |(it, _): &&mut (Entry, bool)| {
            (it.finding.kind, it.is_note, &it.cause) == (new.kind, entry.is_note, &entry.cause)
                && (it.finding.kernel == new.kernel
                    || it.finding.location.has_line_of(&new.location))
        };
        match merged.iter_mut().find(is_same) {
            Some((first, was_hidden)) => {
                first.finding.absorb(new);
                *was_hidden |= is_hidden;
            }
            None => merged.push((entry.clone(), is_hidden)),
        }
    }
    merged
}
