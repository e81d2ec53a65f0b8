//! What a profile comes to. As JSON it is the file of `ferry profile --json`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::{Add, AddAssign};
use std::path::Path;

use ferry_counters::Counters;
use serde::{Deserialize, Serialize};

use crate::{Error, kernels};

const FORMAT: u32 = 1;

/// The summary of one or more processes. Each list has the most costly first.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// The processes, by rank.
    pub processes: Vec<Process>,
    /// Kernels, by source line.
    pub kernels: Vec<Kernel>,
    /// Copies, by source line, variable and direction.
    pub transfers: Vec<Transfer>,
    /// What was needless.
    pub advice: Vec<Advice>,
    /// Events that a crash or a later edit spoilt, and that are left out.
    pub damaged_events: u64,
}

/// One profiled process.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Process {
    /// The name of its executable.
    pub program: String,
    /// Its rank, if it was one of several.
    pub rank: Option<u32>,
    /// Its host.
    pub host: String,
    /// Its process id.
    pub id: u32,
    /// The names of the devices that it used.
    pub devices: Vec<String>,
    /// From its start to its last event.
    pub nanoseconds: u64,
    /// The time of its kernels.
    pub kernel_nanoseconds: u64,
    /// The time of its copies.
    pub copy_nanoseconds: u64,
    /// The most memory that it held on one device.
    pub peak_device_bytes: u64,
    /// False after a crash or a fatal error.
    pub ended_in_order: bool,
    /// Whether it recorded what advice needs.
    pub has_evidence: bool,
    /// Whether some copies looked needless, but were not compared closely enough to tell.
    pub has_doubts: bool,
}

/// A directive's place. Without `-g` a kernel has no file, and a copy has no place at all.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Place {
    /// As it was named to the compiler.
    pub file: Option<String>,
    /// From 1.
    pub line: Option<u32>,
    /// The enclosing function.
    pub function: Option<String>,
}

/// How often, how much and how long.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// How often.
    pub count: u64,
    /// The bytes of all of them.
    #[serde(default)]
    pub bytes: u64,
    /// The time of all of them.
    pub nanoseconds: u64,
}

/// The launches of one kernel.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Kernel {
    /// As in the timeline.
    pub name: String,
    /// Where it is.
    #[serde(flatten)]
    pub place: Place,
    /// Its launches. It has no bytes.
    #[serde(flatten)]
    pub cost: Cost,
    /// The teams of its largest grid.
    pub teams: u64,
    /// The threads in each of those.
    pub threads: u64,
    /// What it would do on a card, if that was counted.
    #[serde(flatten)]
    pub counters: Option<Counters>,
}

impl Kernel {
    pub(crate) fn add_counters(&mut self, more: Counters) {
        match &mut self.counters {
            Some(counters) => counters.merge(more),
            None => self.counters = Some(more),
        }
    }

    /// Its directive; or, for a counted kernel that has none, its first line.
    pub fn start(&self) -> Place {
        let lines = self.counters.iter().flat_map(|it| &it.lines).filter(|it| it.line.is_some());
        // Functions that it calls may lie anywhere, so the line is that of the heaviest file.
        let file = lines.clone().max_by_key(|it| it.counts.weight()).map(|it| &it.file);
        let first =
            lines.clone().find(|it| Some(&it.file) == file).filter(|_| self.place.line.is_none());
        let function = self.place.function.clone().or_else(|| Some(self.name.clone()));
        match first {
            Some(first) => Place { file: first.file.clone(), line: first.line, function },
            None => Place { function, ..self.place.clone() },
        }
    }
}

/// The copies of one clause in one direction.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Transfer {
    /// The bare name.
    pub variable: Option<String>,
    /// The name with its section.
    pub expression: Option<String>,
    /// `to-device`, `to-host`, `device-to-device` or `fill`.
    pub direction: String,
    /// `explicit`, `private`, `attachment` or `runtime`, unless a clause maps it.
    pub purpose: Option<String>,
    /// Where the clause is.
    #[serde(flatten)]
    pub place: Place,
    /// The copies.
    #[serde(flatten)]
    pub cost: Cost,
}

/// A kind of waste.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// The same bytes are copied the same way again.
    DuplicateTransfer,
    /// Bytes go back unchanged to where they came from.
    RoundTrip,
    /// Device memory for the same data is allocated again and again.
    RepeatedAllocation,
    /// No kernel can have read what was sent.
    UnusedTransfer,
    /// No kernel can have used the memory.
    UnusedAllocation,
    /// Neighbouring threads walk across the rows of an array.
    StridedAccess,
    /// Neighbouring threads use the same member of neighbouring structures.
    ArrayOfStructures,
    /// Lanes meet in the banks of shared memory.
    BankConflict,
    /// A kernel has too few threads for its card.
    SmallGrid,
    /// One thread of each team starts its parallel regions.
    GenericKernel,
    /// A local variable lives on the device's heap.
    HeapLocal,
    /// Many threads update one variable atomically.
    ContendedAtomic,
}

impl Kind {
    /// As in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::DuplicateTransfer => "duplicate-transfer",
            Self::RoundTrip => "round-trip",
            Self::RepeatedAllocation => "repeated-allocation",
            Self::UnusedTransfer => "unused-transfer",
            Self::UnusedAllocation => "unused-allocation",
            Self::StridedAccess => "strided-access",
            Self::ArrayOfStructures => "array-of-structures",
            Self::BankConflict => "bank-conflict",
            Self::SmallGrid => "small-grid",
            Self::GenericKernel => "generic-kernel",
            Self::HeapLocal => "heap-local",
            Self::ContendedAtomic => "contended-atomic",
        }
    }
}

/// One kind of waste in one clause, and its remedy.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// What is wasted.
    pub kind: Kind,
    /// The bare name.
    pub variable: Option<String>,
    /// The name with its section.
    pub expression: Option<String>,
    /// Where the clause is.
    #[serde(flatten)]
    pub place: Place,
    /// What the remedy saves.
    #[serde(flatten)]
    pub cost: Cost,
    /// Whether some of those copies were compared only by a sample, or some teams stood for all.
    pub estimated: bool,
    /// For advice on a kernel's own code: a rough weight of what is lost, by which it is ranked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waste: Option<u64>,
    /// What was seen.
    pub message: String,
    /// The code of the first step.
    pub directive: String,
    /// What to do. Advice that one change serves has the same steps.
    pub steps: Vec<Step>,
}

/// One change to the source.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Step {
    /// What to do, and where.
    pub text: String,
    /// The directive or clause that it is about. It is empty where none is sure to be right.
    pub code: String,
    /// If the step is simply to insert `code`, the file to put it in.
    pub file: Option<String>,
    /// The line to put it before.
    pub before_line: Option<u32>,
}

impl Cost {
    pub(crate) fn one(bytes: u64, nanoseconds: u64) -> Self {
        Self { count: 1, bytes, nanoseconds }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            bytes: self.bytes.saturating_add(other.bytes),
            nanoseconds: self.nanoseconds.saturating_add(other.nanoseconds),
        }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

impl Default for Report {
    fn default() -> Self {
        let (processes, kernels, transfers, advice) = Default::default();
        Self { version: FORMAT, processes, kernels, transfers, advice, damaged_events: 0 }
    }
}

impl Report {
    /// Reads the file of `ferry profile --json`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut reader = BufReader::new(File::open(path).map_err(Error::reading(path))?);
        let mark = "\u{feff}".as_bytes();
        if reader.fill_buf().map_err(Error::reading(path))?.starts_with(mark) {
            reader.consume(mark.len());
        }
        match serde_json::from_reader::<_, Self>(reader) {
            Ok(report) if report.version == FORMAT => Ok(report),
            Ok(_) => Err(Error::Newer(path.into())),
            Err(_) => Err(Error::Foreign(path.into())),
        }
    }

    /// Adds the processes of `other`. Rows about the same line are summed.
    pub fn merge(&mut self, other: Self) {
        self.processes.extend(other.processes);
        self.processes.sort_by_key(|process| process.rank);
        self.damaged_events = self.damaged_events.saturating_add(other.damaged_events);

        let key = |it: &Kernel| (it.place.clone(), it.name.clone());
        combine(&mut self.kernels, other.kernels, key, |kept, more| {
            kept.cost += more.cost;
            (kept.teams, kept.threads) = (kept.teams, kept.threads).max((more.teams, more.threads));
            more.counters.into_iter().for_each(|it| kept.add_counters(it));
        });
        let key = |it: &Transfer| {
            (it.place.clone(), it.expression.clone(), it.direction.clone(), it.purpose.clone())
        };
        combine(&mut self.transfers, other.transfers, key, |kept, more| kept.cost += more.cost);
        let key = |it: &Advice| {
            (it.place.clone(), it.expression.clone(), it.message.clone(), it.steps.clone())
        };
        combine(&mut self.advice, other.advice, key, |kept, more| {
            kept.cost += more.cost;
            kept.estimated |= more.estimated;
        });
        // The time of a counted kernel is that of the virtual GPU, which says nothing about a card.
        let weight = |it: &Kernel| it.counters.as_ref().map(|it| it.totals.weight());
        self.kernels.sort_by_key(|it| Reverse(weight(it).unwrap_or(it.cost.nanoseconds)));
        self.advice.retain(|it| it.waste.is_none());
        self.advice.extend(kernels::advise(&self.kernels));
        self.transfers.sort_by_key(|it| Reverse(it.cost.nanoseconds));
        self.advice.sort_by_key(|it| Reverse((it.waste, it.cost.nanoseconds)));
    }
}

fn combine<T, K: Ord>(
    rows: &mut Vec<T>,
    more: Vec<T>,
    key: impl Fn(&T) -> K,
    add: impl Fn(&mut T, T),
) {
    let mut by_key = BTreeMap::new();
    for row in rows.drain(..).chain(more) {
        match by_key.entry(key(&row)) {
            Entry::Occupied(kept) => add(kept.into_mut(), row),
            Entry::Vacant(new) => _ = new.insert(row),
        }
    }
    rows.extend(by_key.into_values());
}

/// `expression` without its sections or subscripts: `s.a[0:n]` is `s.a`, and `u(1:n)` is `u`.
pub(crate) fn bare_name(expression: &str) -> &str {
    let mut name = expression.trim();
    while name.ends_with([']', ')']) {
        let mut depth = 0;
        let opens = |letter: char| {
            depth += i32::from(")]".contains(letter)) - i32::from("([".contains(letter));
            depth == 0
        };
        match name.rfind(opens) {
            Some(start) if start > 0 => name = name[..start].trim_end(),
            _ => break,
        }
    }
    name.strip_prefix("this->").unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_name_has_no_section() {
        let names = [
            ("a", "a"),
            ("a[b[0]:(n + 1)][0:m]", "a"),
            ("s[i].p[:n]", "s[i].p"),
            ("this->data[0:this->n]", "data"),
            ("g%v(1:size(x), :)", "g%v"),
            ("(*p)", "(*p)"),
        ];
        for (expression, name) in names {
            assert_eq!(bare_name(expression), name);
        }
    }
}
