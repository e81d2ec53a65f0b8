//! Finds the recorded addresses that point at nothing in this process.
//!
//! Memory has no types, so any aligned word in an unsaved range counts. A snapshot holds all that
//! was on the device, so it matters whether pointers lead there from the arguments or the globals.

use std::collections::BTreeMap;

use ferry_runtime::plugin::DeviceAddr;

use crate::memory::{WORD_BYTES, words};
use crate::unsaved::{Unsaved, UnsavedKind};
use crate::{Description, Record, Result, VariableKind};

/// One such address.
pub struct Stale {
    /// Where it is, and what it was.
    pub text: String,
    pub is_reachable: bool,
    pub kind: UnsavedKind,
}

impl Stale {
    pub fn remedy(&self) -> &'static str {
        match self.kind {
            UnsavedKind::Image => "store an index instead, or take the address in this kernel",
            UnsavedKind::Heap => "allocate it with omp_target_alloc, or in this kernel",
            _ => "map the data, in a build without `requires unified_shared_memory`",
        }
    }
}

/// The first stale address of each argument, global and variable that has one.
///
/// `is_mended` tells which of the arguments replay can put right.
pub fn find(record: &Record, ranges: &[Unsaved], is_mended: &[bool]) -> Result<Vec<Stale>> {
    let about = record.description();
    if ranges.is_empty() {
        return Ok(Vec::new());
    }
    let (mut search, mut found) = (Search::new(about, ranges), Vec::new());
    for (index, word) in about.argument_words().enumerate() {
        search.follow(word);
        let range = search.range_of(word).filter(|_| !is_mended[index]);
        found.extend(range.map(|it| search.describe(format!("argument {index}"), word, it, true)));
    }
    for saved in record.saved() {
        let (global, mut first) = (saved.about, None);
        saved.read_chunks(|start, chunk| {
            for (offset, word) in words(chunk).map(|(at, word)| (start + at, word)) {
                search.follow(word);
                let is_initial = |_: &_| global.initial_addresses.binary_search(&offset).is_ok();
                let range = search.range_of(word).filter(|range| !is_initial(range));
                first = first.or(range.map(|range| (offset, word, range)));
            }
            Ok(())
        })?;
        found.extend(first.map(|(offset, word, range)| {
            search.describe(format!("offset {offset} of `{}`", global.name), word, range, true)
        }));
    }
    let in_variables = search.scan_snapshot(record)?;
    if !in_variables.is_empty() {
        search.follow_all(record)?;
    }
    for (index, (offset, word, range)) in in_variables {
        let place = format!("offset {offset} of {}", about.name_of(&about.variables[index]));
        found.push(search.describe(place, word, range, search.is_reached[index]));
    }
    Ok(found)
}

struct Search<'a> {
    about: &'a Description,
    ranges: &'a [Unsaved],
    /// Holds all the ranges, and so rules out most words at once.
    hull: Unsaved,
    /// By variable.
    is_reached: Vec<bool>,
    unread: Vec<usize>,
}

impl<'a> Search<'a> {
    fn new(about: &'a Description, ranges: &'a [Unsaved]) -> Self {
        let start = ranges.iter().map(|it| it.address).min().unwrap_or_default();
        let end = ranges.iter().map(Unsaved::end).max().unwrap_or_default();
        let hull = Unsaved::new(UnsavedKind::Other, start..end);
        let is_reached = vec![false; about.variables.len()];
        Self { about, ranges, hull, is_reached, unread: Vec::new() }
    }

    #[inline]
    fn range_of(&self, word: u64) -> Option<Unsaved> {
        let ranges = if self.hull.contains(word) { self.ranges } else { &[] };
        ranges.iter().find(|range| range.contains(word)).copied()
    }

    /// Notes the variable that `word` points into, if it is a pointer.
    #[inline]
    fn follow(&mut self, word: u64) {
        let offset = DeviceAddr(word) - self.about.arena;
        if offset < self.about.snapshot_bytes
            && let Some(index) = self.about.index_at(offset)
            && !std::mem::replace(&mut self.is_reached[index], true)
        {
            self.unread.push(index);
        }
    }

    fn follow_all(&mut self, record: &Record) -> Result<()> {
        while let Some(index) = self.unread.pop() {
            let range = self.about.variables[index].range();
            let start = range.start.next_multiple_of(WORD_BYTES);
            record.input.read_chunks(start, range.end.saturating_sub(start), |_, chunk| {
                words(chunk).for_each(|(_, word)| self.follow(word));
                Ok(())
            })?;
        }
        Ok(())
    }

    /// By variable: the offset of its first stale address, that address, and its range.
    fn scan_snapshot(&self, record: &Record) -> Result<BTreeMap<usize, (usize, u64, Unsaved)>> {
        let mut found = BTreeMap::new();
        record.input.read_chunks(0, self.about.snapshot_bytes, |start, chunk| {
            for (offset, word) in words(chunk).map(|(at, word)| (start + at, word)) {
                if let Some(range) = self.range_of(word)
                    && let Some(index) = self.about.index_at(offset)
                    && let variable = &self.about.variables[index]
                    && variable.kind != VariableKind::Scratch
                {
                    found.entry(index).or_insert((offset - variable.offset, word, range));
                }
            }
            Ok(())
        })?;
        Ok(found)
    }

    fn describe(&self, place: String, word: u64, range: Unsaved, is_reachable: bool) -> Stale {
        let mut globals = self.about.globals.iter().chain(&self.about.statics);
        let global = globals.find(|it| it.offset_of(DeviceAddr(word)).is_some());
        let what = match (global, range.kind) {
            (Some(global), _) => &format!("the global `{}`", global.name),
            (None, UnsavedKind::Image) => "a device function or global",
            (None, UnsavedKind::Heap) => "memory from an earlier kernel's `malloc`",
            (None, UnsavedKind::Host) => "host memory",
            (None, UnsavedKind::Other) => "memory that was not recorded",
        };
        let text = format!("{place} holds the address of {what} ({word:#x})");
        Stale { text, is_reachable, kind: range.kind }
    }
}
