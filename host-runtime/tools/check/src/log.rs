//! The findings of this process, and how they leave it.

use std::ffi::{c_int, c_void};
use std::hash::{BuildHasher, Hash};
use std::{process, ptr, slice};

use ferry_settings::stderr;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::report::{Entry, Finding, Journal, Kind, Report, Skipped};
use crate::settings::Settings;

#[derive(Default)]
pub struct Log {
    pub settings: Settings,
    /// The process that the rest is about, once it has anything to say.
    process: Option<u32>,
    journal: Journal,
    /// The entry, if any, that each key gave.
    known: FxHashMap<u64, Option<usize>>,
}

impl Log {
    /// Whether this is a forked child that has checked nothing itself. Its parent does the reporting.
    pub fn is_inherited(&self) -> bool {
        self.process.is_some_and(|id| id != process::id())
    }

    /// A forked child starts afresh.
    fn claim(&mut self) {
        let id = process::id();
        if self.process.replace(id).is_some_and(|earlier| earlier != id) {
            (self.journal, self.known) = Default::default();
        }
    }

    /// Counts `count` occurrences of whatever `key` stands for. Only the first is explained.
    pub fn add(&mut self, key: impl Hash, count: u64, explain: impl FnOnce() -> Option<Entry>) {
        self.claim();
        let (entries, known) = (&mut self.journal.entries, self.known.len());
        let index = *self.known.entry(FxBuildHasher.hash_one(key)).or_insert_with(|| {
            entries.push(explain().filter(|it| self.settings.checks.has(it.finding.kind))?);
            Some(entries.len() - 1)
        });
        if let Some(entry) = index.map(|index| &mut entries[index]) {
            entry.finding.count += count;
            if self.known.len() > known && !entry.is_note {
                self.save();
            }
        }
    }

    pub fn count_launch(&mut self) {
        self.claim();
        self.journal.launches += 1;
        if self.journal.launches == 1 {
            self.save();
        }
    }

    /// Notes that the kernels on `device` are not checked for these kinds.
    pub fn skip(&mut self, device: &str, is_skipped: impl Fn(Kind) -> bool) {
        self.claim();
        let kinds =
            Kind::ALL.iter().copied().filter(|&it| is_skipped(it) && self.settings.checks.has(it));
        let skipped = Skipped { device: device.to_owned(), kinds: kinds.collect() };
        if !skipped.kinds.is_empty() && !self.journal.skipped.contains(&skipped) {
            self.journal.skipped.push(skipped);
            self.save();
        }
    }

    /// The folder may be out of reach, as on another node of a job. Then this process reports.
    fn save(&mut self) {
        let Some(folder) = &self.settings.journal else { return };
        if let Err(error) = self.journal.save(folder) {
            stderr::warn(format_args!(
                "cannot save findings in {}, so this process will report its own: {error}\n\
                 help: for one report, set TMPDIR to a folder that all processes can write",
                folder.display()
            ));
            self.settings.journal = None;
        }
    }

    /// Hands the findings to `ferry check`, or else reports them.
    pub fn close(&mut self) {
        self.save();
        if self.settings.journal.is_some() {
            return;
        }
        let report = Report::assemble(slice::from_ref(&self.journal), &self.settings.suppressions);
        report.skipped.iter().for_each(stderr::note);
        report.notes.iter().for_each(|note| stderr::write(&brief("note", note)));
        report.findings.iter().for_each(|finding| stderr::write(&brief("error", finding)));
        if let Some(Err(error)) = self.settings.json.take().map(|file| file.write(&report)) {
            stderr::warn(error);
        }
        if !report.findings.is_empty() {
            fail_at_exit();
        }
    }
}

fn brief(level: &str, finding: &Finding) -> String {
    let Finding { kind, location, message, label, help, .. } = finding;
    let related = finding.related.iter().map(|it| format!("  {}: {}\n", it.location, it.label));
    let related: String = related.collect();
    format!("ferry: {level}[{kind}]: {message}\n  {location}: {label}\n{related}  help: {help}\n")
}

/// Turns a status of 0 into 1. A handler that is added while destructors run follows them all.
fn fail_at_exit() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn fail(status: c_int, _: *mut c_void) {
        if status == 0 {
            // SAFETY: null means every stream, and nothing else is left for `exit` to do.
            unsafe {
                libc::fflush(ptr::null_mut());
                libc::_exit(1);
            }
        }
    }
    // SAFETY: the handler stays loaded, since the process is already ending.
    unsafe { on_exit(fail, ptr::null_mut()) };
}
