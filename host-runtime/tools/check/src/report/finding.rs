//! One finding, and its parts.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::kind::Kind;
use crate::memory::Shape;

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
    pub(crate) fn is_fortran(&self) -> bool {
        let extension = self.file.as_ref().and_then(|it| it.rsplit_once('.'));
        extension.is_some_and(|(_, it)| it.starts_with(['f', 'F']))
    }

    pub(crate) fn is_in_library(&self) -> bool {
        self.path.iter().chain(&self.file).any(|it| !ferry_symbols::is_programs_own(it.as_ref()))
    }

    pub(crate) fn has_line_of(&self, other: &Self) -> bool {
        self.line.is_some() && (&self.file, self.line) == (&other.file, other.line)
    }

    pub(crate) fn has_place_of(&self, other: &Self) -> bool {
        self.has_line_of(other) && self.column == other.column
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
    /// The host's calls that led there, innermost first.
    #[serde(default)]
    pub callers: Vec<Location>,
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
    /// `cuda` or `hip`, if it concerns a kernel or memory of that language.
    #[serde(default)]
    pub language: Option<String>,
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
    /// The host's calls that led to it, or to its kernel's launch, innermost first.
    #[serde(default)]
    pub callers: Vec<Location>,
    /// The command of the process in which it was first seen.
    #[serde(default)]
    pub command: Vec<String>,
    /// That process's rank, if it is one of a job's.
    #[serde(default)]
    pub rank: Option<u32>,
    /// Each process that had it, by its place in the report's list.
    #[serde(default)]
    pub processes: Vec<usize>,
    /// Whether the baseline has it too.
    #[serde(default)]
    pub in_baseline: bool,
}

/// A finding at one line, before those with one cause are merged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub finding: Finding,
    pub is_note: bool,
    /// Equal for entries about the same memory and directive, in any process.
    pub cause: String,
    /// Whether a later entry tells the same better.
    pub is_withdrawn: bool,
    /// The bounds of its variable, while it is being explained.
    #[serde(skip)]
    pub shape: Option<Arc<Shape>>,
}

/// The checks that one kind of device cannot run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The kind of device, as `FERRY_DEVICE` names it, or `host-code`.
    pub device: String,
    /// The checks.
    pub kinds: Vec<Kind>,
}

impl Skipped {
    /// In place of a device, for what takes a build with `--check`.
    pub(crate) const HOST_CODE: &str = "host-code";
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds: Vec<_> = self.kinds.iter().map(|kind| kind.name()).collect();
        if self.device == Self::HOST_CODE {
            return f.write_str(
                "the host's own reads and writes were not checked; build with `--check` for that",
            );
        }
        if self.device == "vgpu" {
            return write!(
                f,
                "some kernels were linked with an older or foreign device runtime, so these checks were \
                 skipped in them: {}\nhelp: build the program again with this release's `ferry cc`",
                kinds.join(", ")
            );
        }
        write!(
            f,
            "kernels on `{}` cannot be instrumented, so these checks were skipped: {}\n\
             help: to run them all, build for a GPU with `ferry cc` and check with `--device vgpu`",
            self.device,
            kinds.join(", ")
        )
    }
}

impl Finding {
    /// Takes in another finding with the same cause.
    pub(super) fn absorb(&mut self, other: &Self) {
        self.count += other.count;
        let others =
            Vec::from_iter(other.processes.iter().filter(|it| !self.processes.contains(it)));
        self.processes.extend(others);
        for (own, more) in [(&mut self.bytes, other.bytes), (&mut self.elements, other.elements)] {
            if let Some((own, more)) = own.as_mut().zip(more) {
                *own = Span { start: own.start.min(more.start), end: own.end.max(more.end) };
            }
        }
        let also = Related {
            location: other.location.clone(),
            label: other.label.clone(),
            callers: Vec::new(),
        };
        let is_known = also.label == self.label && also.location.has_line_of(&self.location);
        // Each instance of a template or an inlined function has its own range at one place.
        let is_shown = self.location.has_place_of(&also.location)
            || self
                .related
                .iter()
                .any(|it| *it == also || it.location.has_place_of(&also.location));
        if also.location.file.is_some() && !is_known && !is_shown {
            self.related.push(also);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_labelled_once() {
        let at = |column: u32, function: &str| -> Finding {
            let finding = serde_json::json!({
                "kind": "stale-data", "file": "a.cpp", "line": 3, "column": column, "count": 1,
                "function": function, "label": format!("reads in {function}"),
                "message": "", "help": "", "related": []
            });
            serde_json::from_value(finding).unwrap()
        };
        let mut first = at(5, "f<int>");
        [at(5, "f<char>"), at(9, "f<long>"), at(9, "f<float>")]
            .iter()
            .for_each(|it| first.absorb(it));
        let labels = Vec::from_iter(first.related.iter().map(|it| &it.label[..]));
        assert_eq!((labels, first.count), (vec!["reads in f<long>"], 4));
    }
}
