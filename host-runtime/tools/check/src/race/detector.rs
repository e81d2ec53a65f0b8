//! Compares each access of one core with the records that earlier ones have left.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::cells::{Cell, Contents, Spills};
use super::order::{Order, Releases};
use super::record::{Rank, Record};
use super::time::{LAST_TIME, LaunchTimes, Time, Timeline};

/// The most records of one kind that a location keeps one by one.
const MOST_ALIKE: usize = 32;

/// What all launches have in common.
pub struct Common {
    pub timeline: Timeline,
    pub spills: Spills,
    releases: Releases,
}

impl Common {
    pub const fn new() -> Self {
        Self { timeline: Timeline::new(), spills: Spills::new(), releases: Releases::new() }
    }

    /// See [`Timeline::end`].
    pub fn end_launch(&self, launch: &Arc<LaunchTimes>) -> Option<Time> {
        self.timeline.end(launch, || {
            self.spills.clear();
            self.releases.clear();
        })
    }
}

/// What compiled code compares records with. Each time is in the high half of a word.
#[derive(Default)]
#[repr(C)]
pub struct Thresholds {
    pub now: u64,
    /// An earlier record in global memory is ordered before the whole team.
    pub horizon: u64,
    /// The same for shared memory.
    pub floor: u64,
    /// An earlier record in shared memory is not of this team.
    pub start: u64,
    /// Not zero if a read at this time may be merged with another thread's.
    pub merges: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    Global,
    /// Only one team can reach it.
    Shared,
}

/// An earlier access that races with the present one.
pub struct Conflict {
    pub earlier: Record,
    pub bytes: Range<usize>,
}

/// What one access has shown.
#[derive(Default)]
pub struct Outcome {
    /// One for each site.
    pub conflicts: Vec<Conflict>,
    /// The bytes of shared memory that the team has never touched, from the first to the last.
    pub untouched: Option<Range<usize>>,
    pub is_stack: bool,
}

pub struct Detector {
    pub order: Order,
    spills: &'static Spills,
    /// Whether no other team can care about what this one did before its latest barrier.
    is_alone: bool,
    /// The cells of global memory that the team has spilled.
    spilled: Vec<Cell>,
    is_precise: bool,
}

impl Detector {
    pub fn new(common: &'static Common, launch: Arc<LaunchTimes>, is_alone: bool) -> Self {
        let is_precise = launch.precision.load(Relaxed) != 0;
        let order = Order::new(&common.timeline, &common.releases, launch);
        Self { order, spills: &common.spills, is_alone, spilled: Vec::new(), is_precise }
    }

    pub fn has_run_out(&self) -> bool {
        self.order.now == LAST_TIME
    }

    pub fn thresholds(&self) -> Thresholds {
        let Order { now, floor, start, ref launch, .. } = self.order;
        let horizon = if self.is_alone || self.has_run_out() { floor } else { launch.horizon };
        let [now, horizon, floor, start] =
            [now, horizon, floor, start].map(|it| u64::from(it) << 32);
        let merges = (!self.is_precise && self.order.has_only_barriers()).into();
        Thresholds { now, horizon, floor, start, merges }
    }

    /// To keep the table small, a write then stands for the reads that the team made after it.
    pub fn end_team(&mut self) {
        self.order.end_team();
        for cell in self.spilled.drain(..).filter(|_| !self.is_precise) {
            self.spills.edit(cell, |records| {
                let is_write = |it: &&Record| it.writes() && it.rank() == Rank::Plain;
                if let Some(&write) = records.iter().rfind(is_write) {
                    *records = vec![write];
                }
            });
        }
    }

    /// Something that cannot race has given `range` of shared memory a value.
    pub fn note_set(&self, range: &Range<usize>) {
        self.spills.for_each_cell(range, &mut |cell| cell.touch(self.order.start));
    }

    #[inline]
    fn is_past(&self, time: Time, memory: Memory) -> bool {
        match memory == Memory::Shared || self.is_alone {
            true => time < self.order.floor,
            false => self.order.launch.is_past(time),
        }
    }

    /// Checks an access of `thread`, whose record so far has only its site. It is kept if `is_certain`.
    #[inline]
    pub fn access(
        &mut self,
        (site, thread): (Record, u32),
        range: &Range<usize>,
        memory: Memory,
        is_certain: bool,
    ) -> Outcome {
        let (new, mut outcome) = (site.by(thread, self.order.now), Outcome::default());
        if !self.has_run_out() {
            let spills = self.spills;
            spills.for_each_cell(range, &mut |cell| {
                self.visit(cell, new, memory, is_certain, &mut outcome)
            });
        }
        outcome
    }

    #[inline]
    fn visit(
        &mut self,
        cell: Cell,
        new: Record,
        memory: Memory,
        is_certain: bool,
        outcome: &mut Outcome,
    ) {
        let bytes = cell.address..cell.address + cell.bytes();
        loop {
            let (single, latest) = match cell.get() {
                Contents::Stack => return outcome.is_stack = true,
                Contents::One(record) => (Some(record), record.time()),
                Contents::Spilled(latest) => (None, latest),
            };
            if memory == Memory::Shared && latest < self.order.start {
                outcome.untouched =
                    Some(outcome.untouched.take().map_or(bytes.start, |it| it.start)..bytes.end);
            }
            let Some((old, next)) =
                single.and_then(|old| Some((old, self.shortcut(old, new, memory)?)))
            else {
                break;
            };
            if !is_certain || cell.replace(old, next) {
                return;
            }
        }
        let spills = self.spills;
        let has_spilled = spills.edit(cell, |records| {
            let before = (!is_certain).then(|| records.clone());
            self.compare(records, new, memory, |earlier| {
                match outcome.conflicts.iter_mut().find(|it| it.earlier.site() == earlier.site()) {
                    Some(known) => known.bytes.end = bytes.end,
                    None => outcome.conflicts.push(Conflict { earlier, bytes: bytes.clone() }),
                }
            });
            before.into_iter().for_each(|before| *records = before);
        });
        self.spilled.extend((has_spilled && memory == Memory::Global).then_some(cell));
    }

    /// What [`Detector::compare`] makes of one `old` record, in the usual cases that leave one and no race.
    #[inline]
    fn shortcut(&self, old: Record, new: Record, memory: Memory) -> Option<Record> {
        if self.is_past(old.time(), memory) {
            return Some(new);
        }
        if self.order.is_before(old, new.thread()) {
            return match new.covers(old) {
                true => Some(new),
                false => is_same_turn(old, new).then_some(old).filter(|old| old.covers(new)),
            };
        }
        (old.is_like(new) && !self.is_precise && !self.conflicts(old, new))
            .then(|| self.merged(old))
    }

    fn conflicts(&self, old: Record, new: Record) -> bool {
        let in_one_team = self.order.is_own(old.time()) && !old.has(Record::MANY_TEAMS);
        let needed = if in_one_team { Rank::Team } else { Rank::Device };
        (old.writes() || new.writes()) && old.rank().min(new.rank()) < needed
    }

    /// `old`, as it stands for an unordered access of this team too.
    fn merged(&self, old: Record) -> Record {
        Record(
            old.0
                | if self.order.is_own(old.time()) {
                    Record::MANY_THREADS
                } else {
                    Record::MANY_TEAMS
                },
        )
    }

    fn compare(
        &mut self,
        records: &mut Vec<Record>,
        new: Record,
        memory: Memory,
        mut race: impl FnMut(Record),
    ) {
        let mut is_needed = true;
        records.retain(|&old| {
            if self.is_past(old.time(), memory) {
                return false;
            }
            if self.order.is_before(old, new.thread()) {
                is_needed &= new.covers(old) || !(is_same_turn(old, new) && old.covers(new));
            } else if self.conflicts(old, new) {
                // One of the two is enough to keep the location reported.
                is_needed &= !old.covers(new) || new.covers(old);
                race(old);
            } else {
                return true;
            }
            !new.covers(old)
        });
        if !is_needed {
            return;
        }

        let alike = records.iter().filter(|it| it.is_like(new)).count();
        if alike != 0 && (alike >= MOST_ALIKE || !self.spend_precision()) {
            return self.collapse(records, new);
        }
        records.push(new);
    }

    fn spend_precision(&mut self) -> bool {
        let left = &self.order.launch.precision;
        self.is_precise =
            self.is_precise && left.try_update(Relaxed, Relaxed, |it| it.checked_sub(1)).is_ok();
        self.is_precise
    }

    /// Lets the first record that is like `new` stand for it, and for all others like it.
    fn collapse(&self, records: &mut Vec<Record>, new: Record) {
        let alike = Vec::from_iter(records.extract_if(.., |it| it.is_like(new)));
        let many = Record::MANY_THREADS | Record::MANY_TEAMS;
        let flags = alike.iter().fold(0, |all, &it| all | self.merged(it).0 & many);
        records.extend(alike.first().map(|first| Record(first.0 | flags)));
    }
}

/// Whether one thread made both, with no release between them.
fn is_same_turn(old: Record, new: Record) -> bool {
    (old.0 ^ new.0) & (Record::TIME | Record::THREAD) == 0
}
