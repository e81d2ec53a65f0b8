//! Races between the host's own code and the copies of a `nowait` directive.
//!
//! An access races if the program orders it after the directive, but not after the directive's task has
//! ended. Either may come first in time, so both are kept until the other is known.

use std::ops::Range;
use std::sync::Arc;

use ferry_runtime::mapping::Variable;
use rustc_hash::FxHashMap;

use super::accesses::HostSite;
use super::filter::{self, DEFERRED};
use super::tasks::{Id, Known};
use crate::memory::{Shape, overlap};
use crate::position::Position;

/// The latest directives that are followed.
const MOST_DIRECTIVES: usize = 64;
/// Until a directive's task starts, its data is not known, and every access is kept. That is slow.
const MOST_EARLY_ACCESSES: u32 = 1 << 16;
/// The runs of bytes that are kept of one site.
const MOST_RUNS: usize = 256;

/// The host's side of a copy.
#[derive(Clone)]
pub struct HostCopy {
    pub range: Range<usize>,
    pub writes: bool,
    pub variable: &'static Variable,
    /// The host's address of element 0.
    pub origin: usize,
    pub shape: Option<Arc<Shape>>,
    pub position: Position,
}

pub struct HostRace {
    pub copy: HostCopy,
    pub site: HostSite,
    pub position: Position,
    pub bytes: Range<usize>,
}

struct Directive {
    task: Id,
    /// Its numbers among the host's operations.
    start: u64,
    end: Option<u64>,
    /// What its clauses name, once its task has started.
    data: Option<Vec<Range<usize>>>,
    copies: Vec<HostCopy>,
    accesses: FxHashMap<HostSite, (Position, Vec<Range<usize>>)>,
    early_accesses: u32,
}

#[derive(Default)]
pub struct Deferred(Vec<Directive>);

fn race(
    copy: &HostCopy,
    site: HostSite,
    range: &Range<usize>,
    position: impl FnOnce() -> Position,
) -> Option<HostRace> {
    let bytes = overlap(range, &copy.range);
    let conflicts = !bytes.is_empty() && (copy.writes || site.writes());
    conflicts.then(|| HostRace { copy: copy.clone(), site, position: position(), bytes })
}

impl Directive {
    fn needs_all_accesses(&self) -> bool {
        self.data.is_none() && self.end.is_none() && self.early_accesses < MOST_EARLY_ACCESSES
    }

    fn keep(&mut self, site: HostSite, range: &Range<usize>) {
        let (_, runs) =
            self.accesses.entry(site).or_insert_with(|| (Position::caller(), Vec::new()));
        match runs.last_mut() {
            Some(last) if last.start <= range.end && range.start <= last.end => {
                *last = last.start.min(range.start)..last.end.max(range.end);
            }
            _ => runs.extend((runs.len() < MOST_RUNS).then(|| range.clone())),
        }
    }
}

impl Deferred {
    pub fn create(&mut self, task: Id, start: u64) {
        if self.0.len() == MOST_DIRECTIVES {
            let oldest = self.0[0].task;
            self.forget(|it| it.task == oldest);
        }
        let (copies, accesses) = Default::default();
        self.0.push(Directive {
            task,
            start,
            end: None,
            data: None,
            copies,
            accesses,
            early_accesses: 0,
        });
        self.set_filter();
    }

    pub fn has(&self, task: Id) -> bool {
        self.0.iter().any(|it| it.task == task)
    }

    fn of(&mut self, task: Id) -> Option<&mut Directive> {
        self.0.iter_mut().rfind(|it| it.task == task)
    }

    fn set_filter(&self) {
        filter::watch_all(self.0.iter().any(Directive::needs_all_accesses));
    }

    /// The directive of `task`, if it has one, is about to work on `data`.
    pub fn begin(&mut self, task: Id, data: impl Iterator<Item = Range<usize>>) -> Option<()> {
        let known = self.of(task)?.data.get_or_insert_default();
        known.extend(data.inspect(|it| filter::add(it, DEFERRED)));
        self.set_filter();
        Some(())
    }

    /// Returns the races of `copy` with the accesses so far.
    pub fn copy(&mut self, task: Id, copy: HostCopy) -> Vec<HostRace> {
        self.begin(task, [copy.range.clone()].into_iter());
        let Some(directive) = self.of(task) else { return Vec::new() };
        let of_site = |(&site, (position, runs)): (&HostSite, &(Position, Vec<Range<usize>>))| {
            runs.iter().find_map(|run| race(&copy, site, run, || position.clone()))
        };
        let races = directive.accesses.iter().filter_map(of_site).collect();
        directive.copies.push(copy);
        races
    }

    pub fn end(&mut self, task: Id, end: u64) {
        if let Some(directive) = self.of(task) {
            (directive.end, directive.accesses) = (Some(end), FxHashMap::default());
        }
        self.forget(|it| it.task == task && it.copies.is_empty());
    }

    /// Drops the directives that have ended before a task which `knows` that, and which runs alone.
    pub fn settle(&mut self, knows: &Known) {
        self.forget(|it| it.end.is_some_and(|end| knows.contains(end)));
    }

    fn forget(&mut self, is_over: impl Fn(&Directive) -> bool) {
        let over = Vec::from_iter(self.0.extract_if(.., |it| is_over(it)));
        let data_of =
            |all: &[Directive]| Vec::from_iter(all.iter().flat_map(|it| it.data.clone()).flatten());
        if !over.is_empty() {
            data_of(&over).iter().for_each(|it| filter::remove(&filter::around(it), DEFERRED));
            data_of(&self.0).iter().for_each(|it| filter::add(it, DEFERRED));
        }
        self.set_filter();
    }

    /// An access of `task`. Returns its races, or `None` if no directive that it is unordered with could copy those bytes.
    pub fn access(
        &mut self,
        (task, knows): (Id, &Known),
        site: HostSite,
        range: &Range<usize>,
    ) -> Option<Vec<HostRace>> {
        let is_unordered = |it: &&mut Directive| {
            it.task != task
                && knows.contains(it.start)
                && !it.end.is_some_and(|end| knows.contains(end))
        };
        let (mut races, mut has_run_out) = (None::<Vec<_>>, false);
        for directive in self.0.iter_mut().filter(is_unordered) {
            let overlaps =
                |data: &Vec<Range<usize>>| data.iter().any(|it| !overlap(it, range).is_empty());
            if directive.data.as_ref().is_none_or(overlaps) {
                let found = directive
                    .copies
                    .iter()
                    .filter_map(|it| race(it, site, range, Position::caller));
                races.get_or_insert_default().extend(found);
                if directive.end.is_none() {
                    directive.keep(site, range);
                }
            }
        }
        for directive in self.0.iter_mut().filter(|it| it.needs_all_accesses()) {
            directive.early_accesses += 1;
            has_run_out |= !directive.needs_all_accesses();
        }
        has_run_out.then(|| self.set_filter());
        races
    }
}
