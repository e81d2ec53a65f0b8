//! Findings as data. Whoever shows them decides how they look.

mod journal;
mod suppression;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(crate) use journal::Journal;
pub use suppression::Suppression;

/// A kind of bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// A kernel reads bytes that the host has since changed.
    StaleData,
    /// A kernel reads bytes that nothing wrote.
    UninitializedRead,
    /// What a kernel wrote is unmapped, neither read nor copied back.
    LostResult,
    /// A copy to the host brings bytes that nothing wrote.
    ClobberedHostData,
    /// A kernel follows a pointer to memory that is not the device's.
    UnmappedPointer,
    /// An access lies before or past its memory.
    OutOfBounds,
    /// An access touches memory that was freed or unmapped.
    UseAfterFree,
    /// Memory is freed again.
    DoubleFree,
    /// An address is freed that was never allocated.
    InvalidFree,
    /// `target update` names data that is not wholly present.
    SkippedUpdate,
    /// The threads of a team do not meet at one barrier.
    DivergentBarrier,
    /// A mapping outlives the program. This is always a note.
    StillMapped,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::StaleData,
        Self::UninitializedRead,
        Self::LostResult,
        Self::ClobberedHostData,
        Self::UnmappedPointer,
        Self::OutOfBounds,
        Self::UseAfterFree,
        Self::DoubleFree,
        Self::InvalidFree,
        Self::SkippedUpdate,
        Self::DivergentBarrier,
        Self::StillMapped,
    ];

    /// Its name in reports and suppressions.
    pub fn name(self) -> &'static str {
        match self {
            Self::StaleData => "stale-data",
            Self::UninitializedRead => "uninitialized-read",
            Self::LostResult => "lost-result",
            Self::ClobberedHostData => "clobbered-host-data",
            Self::UnmappedPointer => "unmapped-pointer",
            Self::OutOfBounds => "out-of-bounds",
            Self::UseAfterFree => "use-after-free",
            Self::DoubleFree => "double-free",
            Self::InvalidFree => "invalid-free",
            Self::SkippedUpdate => "skipped-update",
            Self::DivergentBarrier => "divergent-barrier",
            Self::StillMapped => "still-mapped",
        }
    }

    /// Whether only the virtual GPU can find it in a kernel.
    pub(crate) fn needs_instrumentation(self) -> bool {
        !matches!(
            self,
            Self::DoubleFree | Self::InvalidFree | Self::SkippedUpdate | Self::StillMapped
        )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A place in the source, as far as the program was built to tell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Location {
    /// The file, relative to the program's working directory if it lies under that.
    pub file: Option<String>,
    /// The line, from 1.
    pub line: Option<u32>,
    /// The column, from 1.
    pub column: Option<u32>,
    /// The enclosing function.
    pub function: Option<String>,
    /// The file's absolute path, if it could be found.
    pub path: Option<String>,
}

impl Location {
    fn has_line_of(&self, other: &Self) -> bool {
        self.line.is_some() && (&self.file, self.line) == (&other.file, other.line)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line, &self.function) {
            (Some(file), Some(line), _) => write!(f, "{file}:{line}"),
            (_, Some(line), Some(function)) => write!(f, "line {line}, in `{function}`"),
            (_, _, Some(function)) => write!(f, "in `{function}`"),
            _ => f.write_str("an unknown line"),
        }
    }
}

/// Another place that a finding involves, such as the directive at fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Related {
    /// Where it is.
    #[serde(flatten)]
    pub location: Location,
    /// What happens there.
    pub label: String,
}

/// Bytes or elements, counted from a variable's start, which is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The first.
    pub start: i64,
    /// One past the last.
    pub end: i64,
}

/// One cause of trouble, however often it struck.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What sort of bug it is.
    pub kind: Kind,
    /// The variable's bare name, such as `a` or `grid.cells`.
    pub variable: Option<String>,
    /// The variable as its clause has it, such as `a[0:n]`.
    pub expression: Option<String>,
    /// The access, or else the directive or call.
    #[serde(flatten)]
    pub location: Location,
    /// What happened, in one line.
    pub message: String,
    /// What happened at `location`.
    pub label: String,
    /// The other places involved.
    pub related: Vec<Related>,
    /// The fix.
    pub help: String,
    /// The bytes concerned, from the lowest to the highest.
    pub bytes: Option<Span>,
    /// The same in elements, where their size is known.
    pub elements: Option<Span>,
    /// The kernel's symbol.
    pub kernel: Option<String>,
    /// The team in which it was first seen.
    pub team: Option<u64>,
    /// The thread in that team.
    pub thread: Option<u32>,
    /// How often it happened.
    pub count: u64,
}

/// A finding at one line, before those with one cause are merged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub finding: Finding,
    pub is_note: bool,
    /// Equal for entries about the same memory and directive, in any process.
    pub cause: String,
}

/// The checks that one kind of device cannot run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The kind of device, as `FERRY_DEVICE` names it.
    pub device: String,
    /// The checks.
    pub kinds: Vec<Kind>,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds: Vec<_> = self.kinds.iter().map(|kind| kind.name()).collect();
        write!(
            f,
            "kernels on `{}` cannot be instrumented, so these checks were skipped: {}\n\
             help: to run them all, build for a GPU with `ferry cc` and check with `--device vgpu`",
            self.device,
            kinds.join(", ")
        )
    }
}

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
}

impl Report {
    /// Merges what the processes of one run left in `folder`, their `FERRY_CHECK_JOURNAL`.
    pub fn collect(folder: &Path, suppressions: &[Suppression]) -> std::io::Result<Self> {
        let files = folder.read_dir()?.map(|entry| Ok(entry?.path()));
        let mut files = files.collect::<std::io::Result<Vec<PathBuf>>>()?;
        files.retain(|file| file.extension().is_some_and(|it| it == "json"));
        files.sort();
        let journals: Vec<_> =
            files.iter().map(|file| Journal::read(file)).collect::<Result<_, _>>()?;
        Ok(Self::assemble(&journals, suppressions))
    }

    pub(crate) fn assemble(journals: &[Journal], suppressions: &[Suppression]) -> Self {
        let is_hidden = |it: &&Entry| suppressions.iter().any(|rule| rule.matches(&it.finding));
        let (hidden, shown): (Vec<_>, Vec<_>) =
            journals.iter().flat_map(|it| &it.entries).partition(is_hidden);
        let mut skipped = Vec::new();
        for device in journals.iter().flat_map(|it| &it.skipped) {
            if !skipped.contains(device) {
                skipped.push(device.clone());
            }
        }
        Self {
            findings: merge(&shown, false),
            notes: merge(&shown, true),
            suppressed: merge(&hidden, false).len(),
            skipped,
            launches: journals.iter().map(|it| it.launches).sum(),
        }
    }

    /// The report as a JSON document.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report has only text and numbers") + "\n"
    }
}

/// The same mistake shows on several lines of a kernel, and on one line in several kernels.
fn merge(entries: &[&Entry], notes: bool) -> Vec<Finding> {
    let mut merged: Vec<Entry> = Vec::new();
    for &entry in entries.iter().filter(|entry| entry.is_note == notes) {
        let new = &entry.finding;
        let is_same = |it: &&mut Entry| {
            (it.finding.kind, &it.cause) == (new.kind, &entry.cause)
                && (it.finding.kernel == new.kernel
                    || it.finding.location.has_line_of(&new.location))
        };
        match merged.iter_mut().find(is_same) {
            Some(first) => first.finding.absorb(new),
            None => merged.push(entry.clone()),
        }
    }
    merged.into_iter().map(|entry| entry.finding).collect()
}

impl Finding {
    fn absorb(&mut self, other: &Self) {
        self.count += other.count;
        for (own, more) in [(&mut self.bytes, other.bytes), (&mut self.elements, other.elements)] {
            if let Some((own, more)) = own.as_mut().zip(more) {
                *own = Span { start: own.start.min(more.start), end: own.end.max(more.end) };
            }
        }
        let also = Related { location: other.location.clone(), label: other.label.clone() };
        let is_known = also.label == self.label && also.location.has_line_of(&self.location);
        if also.location.file.is_some() && !is_known && !self.related.contains(&also) {
            self.related.push(also);
        }
    }
}
