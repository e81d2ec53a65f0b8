//! The findings of this process, and how they leave it.

use std::ffi::{c_int, c_void};
use std::hash::{BuildHasher, Hash};
use std::{process, ptr, slice};

use ferry_settings::stderr;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::checker::checker;
use crate::report::{Ending, Entry, Finding, Journal, Kind, Process, Report, Skipped};
use crate::settings::Settings;

#[derive(Default)]
pub struct Log {
    pub settings: Settings,
    /// The process that the rest is about, once it has anything to say.
    process: Option<u32>,
    journal: Journal,
    /// The entry, if any, that each key gave.
    known: FxHashMap<u64, Option<usize>>,
    /// How often an error, as opposed to a note, has been added.
    pub errors: u64,
}

/// Stands for whatever an entry is about.
pub fn key_of(parts: impl Hash) -> u64 {
    FxBuildHasher.hash_one(parts)
}

impl Log {
    /// Whether this is a forked child that has checked nothing itself. Its parent does the reporting.
    pub fn is_inherited(&self) -> bool {
        self.process.is_some_and(|id| id != process::id())
    }

    /// A forked child starts afresh.
    fn claim(&mut self) {
        let id = process::id();
        if self.process.replace(id) != Some(id) {
            (self.journal, self.known) = Default::default();
            self.journal.process = Process::current();
        }
    }

    /// Counts `count` occurrences of whatever `key` stands for. Only the first is explained.
    pub fn add(&mut self, key: impl Hash, count: u64, explain: impl FnOnce() -> Option<Entry>) {
        self.claim();
        let (entries, known) = (&mut self.journal.entries, self.known.len());
        let index = *self.known.entry(key_of(key)).or_insert_with(|| {
            let is_wanted = |kind: Kind| kind.is_fatal() || self.settings.checks.has(kind);
            entries.push(explain().filter(|it| is_wanted(it.finding.kind))?);
            Some(entries.len() - 1)
        });
        if let Some(entry) = index.map(|index| &mut entries[index]) {
            entry.finding.count += count;
            self.errors += u64::from(!entry.is_note);
            if self.known.len() > known && !entry.is_note {
                self.save();
            }
        }
    }

    /// The entry that `key` gave, for a caller that has learned more since.
    pub fn revise(&mut self, key: impl Hash) -> Option<&mut Entry> {
        self.journal.entries.get_mut((*self.known.get(&key_of(key))?)?)
    }

    pub fn count_launch(&mut self) {
        self.claim();
        self.journal.process.launches += 1;
        if self.journal.process.launches == 1 {
            self.save();
        }
    }

    /// Notes that the kernels on `device` are not checked for these kinds.
    pub fn skip(&mut self, device: &str, is_skipped: impl Fn(Kind) -> bool) {
        self.claim();
        if self.journal.skipped.iter().any(|it| it.device == device) {
            return;
        }
        let kinds =
            Kind::ALL.iter().copied().filter(|&it| is_skipped(it) && self.settings.checks.has(it));
        let skipped = Skipped { device: device.to_owned(), kinds: kinds.collect() };
        if !skipped.kinds.is_empty() {
            self.journal.skipped.push(skipped);
            self.save();
        }
    }

    /// The folder may be out of reach, as on another node of a job. Then this process reports.
    pub fn save(&mut self) {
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
    pub fn close(&mut self, failed: bool) {
        self.claim();
        let process = &mut self.journal.process;
        (process.ended, process.signal) =
            if failed { (Ending::Signal, Some(libc::SIGABRT)) } else { (Ending::Exit, None) };
        self.save();
        if self.settings.journal.is_some() {
            return after_exit(note_status);
        }
        let report = Report::assemble(slice::from_ref(&self.journal), &self.settings.suppressions);
        report.skipped.iter().for_each(stderr::note);
        report.findings.iter().for_each(|finding| stderr::write(&brief("error", finding)));
        report.notes.iter().for_each(|note| stderr::write(&brief("note", note)));
        for rule in &report.unused_suppressions {
            stderr::warn(format_args!("the suppression `{rule}` matched nothing"));
        }
        if let Some(Err(error)) = self.settings.json.take().map(|file| file.write(&report)) {
            stderr::warn(error);
        }
        if !report.findings.is_empty() {
            after_exit(fail);
        }
    }
}

fn brief(level: &str, finding: &Finding) -> String {
    let Finding { kind, location, message, label, help, .. } = finding;
    let related = finding.related.iter().map(|it| format!("  {}: {}\n", it.location, it.label));
    let related: String = related.collect();
    format!("ferry: {level}[{kind}]: {message}\n  {location}: {label}\n{related}  help: {help}\n")
}

type ExitHandler = extern "C" fn(status: c_int, *mut c_void);

/// A handler that is added while destructors run follows them all.
fn after_exit(handler: ExitHandler) {
    unsafe extern "C" {
        fn on_exit(handler: ExitHandler, argument: *mut c_void) -> c_int;
    }
    // SAFETY: the handler stays loaded, since the process is already ending.
    unsafe { on_exit(handler, ptr::null_mut()) };
}

extern "C" fn note_status(status: c_int, _: *mut c_void) {
    let log = &mut checker().log;
    log.journal.process.status = Some(status & 0xff);
    log.save();
}

/// Turns a status of 0 into 1.
extern "C" fn fail(status: c_int, _: *mut c_void) {
    if status == 0 {
        stop();
    }
}

/// Ends the process with status 1, and runs no more of its code.
pub fn stop() -> ! {
    // SAFETY: null means every stream.
    unsafe {
        libc::fflush(ptr::null_mut());
        libc::_exit(1)
    }
}
