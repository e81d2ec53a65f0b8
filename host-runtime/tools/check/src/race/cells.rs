//! The records of each location.
//!
//! Every 8 bytes have a cell of one word. Once a narrower access touches them, they are split for good
//! into two cells for 4 bytes, and those into four for one byte each. So races are exact to the byte, and
//! only narrow data pays for that. A cell that needs several records spills them into a table.
//!
//! Compiled code reads and writes cells with no lock. If two cores update one in the same instant, one
//! record is lost, and with it at most a race that no other pair of accesses shows.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use ferry_os::lock;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::record::Record;
use super::time::{LAST_TIME, Time};
use crate::memory::shadow::{self, CELL_WIDTHS};

/// No record has this rank. With a time, it marks spilled records of which that is the latest.
const SPECIAL: u64 = Record::RANK;
const SPLIT: u64 = Record::TIME | SPECIAL;
const STACK: u64 = SPLIT | Record::WRITES;
/// Holds nothing, but tells compiled code that the cell above it is split, as zero does not.
const EMPTY: u64 = Record::MANY_THREADS;

const SHARDS: usize = 64;

/// The cell for the `bytes` at `address`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cell {
    pub address: usize,
    plane: usize,
}

pub enum Contents {
    Stack,
    One(Record),
    /// The latest of their times.
    Spilled(Time),
}

impl Cell {
    pub fn bytes(self) -> usize {
        CELL_WIDTHS[self.plane]
    }

    #[inline]
    fn word(self) -> &'static AtomicU64 {
        shadow::cell(self.plane, self.address)
    }

    fn children(self) -> impl Iterator<Item = Self> {
        let plane = self.plane + 1;
        let addresses = (self.address..self.address + self.bytes()).step_by(CELL_WIDTHS[plane]);
        addresses.map(move |address| Self { address, plane })
    }

    #[inline]
    pub fn get(self) -> Contents {
        match self.word().load(Relaxed) {
            STACK => Contents::Stack,
            SPLIT => Contents::One(Record(EMPTY)),
            word if word & Record::RANK == SPECIAL => Contents::Spilled(Record(word).time()),
            word => Contents::One(Record(word)),
        }
    }

    /// Fails if the cell no longer holds `old`.
    #[inline]
    pub fn replace(self, old: Record, new: Record) -> bool {
        old == new
            || self.word().compare_exchange(old.0, new.0, Relaxed, Relaxed).is_ok()
            || self.word().load(Relaxed) == SPLIT
    }

    /// Unless it has a record since `time`, it gets an empty one of then.
    pub fn touch(self, time: Time) {
        self.word().fetch_max(Record(EMPTY).by(0, time).0, Relaxed);
    }
}

/// The cells that hold more than one record.
pub struct Spills([Mutex<Shard>; SHARDS]);

type Shard = FxHashMap<Cell, Vec<Record>>;

impl Spills {
    pub const fn new() -> Self {
        Self([const { Mutex::new(FxHashMap::with_hasher(FxBuildHasher)) }; _])
    }

    /// Also guards the splitting of `cell`.
    fn shard(&self, cell: Cell) -> MutexGuard<'_, Shard> {
        lock(&self.0[cell.address / 64 % SHARDS])
    }

    pub fn clear(&self) {
        self.0.iter().for_each(|shard| *lock(shard) = Shard::default());
    }

    /// Lends all records of `cell`. Returns whether it has spilled just now.
    pub fn edit(&self, cell: Cell, change: impl FnOnce(&mut Vec<Record>)) -> bool {
        let mut shard = self.shard(cell);
        let (word, spilled) = (cell.word().load(Relaxed), shard.remove(&cell));
        let mut records = match cell.get() {
            _ if word == SPLIT || word == STACK => return false,
            Contents::One(record) => vec![record],
            _ => spilled.unwrap_or_default(),
        };
        change(&mut records);
        let latest = records.iter().map(|it| it.time()).max().unwrap_or(0);
        if let [] | [_] = records[..] {
            cell.word().store(records.first().map_or(EMPTY, |it| it.0), Relaxed);
            return false;
        }
        cell.word().store(Record(SPECIAL).by(0, latest).0, Relaxed);
        shard.insert(cell, records);
        word & Record::RANK != SPECIAL
    }

    #[cold]
    fn split(&self, cell: Cell) {
        let mut shard = self.shard(cell);
        let word = cell.word().load(Relaxed);
        if word == SPLIT {
            return;
        }
        let spilled = (word & Record::RANK == SPECIAL).then(|| shard.remove(&cell)).flatten();
        for child in cell.children() {
            child.word().store(word.max(EMPTY), Relaxed);
            shard.extend(spilled.clone().map(|records| (child, records)));
        }
        cell.word().store(SPLIT, Relaxed);
    }

    /// Shows `visit` the cells that make up `range` exactly, and those of a stack that overlap it.
    #[inline]
    pub fn for_each_cell(&self, range: &Range<usize>, visit: &mut impl FnMut(Cell)) {
        // The usual case: a 4-byte number, among others of its kind.
        if range.len() == CELL_WIDTHS[1] && range.start.is_multiple_of(CELL_WIDTHS[1]) {
            let [above, cell] = [(range.start & !7, 0), (range.start, 1)]
                .map(|(address, plane)| Cell { address, plane });
            if above.word().load(Relaxed) == SPLIT && cell.word().load(Relaxed) != SPLIT {
                return visit(cell);
            }
        }
        for address in (range.start & !7..range.end).step_by(8) {
            shadow::create_chunk(address);
            self.descend(Cell { address, plane: 0 }, range, visit);
        }
    }

    fn descend(&self, cell: Cell, range: &Range<usize>, visit: &mut impl FnMut(Cell)) {
        let (word, end) = (cell.word().load(Relaxed), cell.address + cell.bytes());
        if word == STACK || word != SPLIT && range.start <= cell.address && end <= range.end {
            return visit(cell);
        }
        if word != SPLIT {
            self.split(cell);
        }
        for child in cell.children() {
            if child.address < range.end && range.start < child.address + child.bytes() {
                self.descend(child, range, visit);
            }
        }
    }
}

/// Shows `visit` each cell that overlaps `range`, as they are split now.
fn for_each_leaf(range: Range<usize>, mut visit: impl FnMut(Cell)) {
    fn descend(cell: Cell, visit: &mut impl FnMut(Cell)) {
        match cell.word().load(Relaxed) {
            SPLIT => cell.children().for_each(|child| descend(child, visit)),
            _ => visit(cell),
        }
    }
    for address in (range.start & !7..range.end).step_by(8) {
        shadow::create_chunk(address);
        descend(Cell { address, plane: 0 }, &mut visit);
    }
}

/// Forgets the accesses of `range`, and leaves `time` there, which counts as past.
pub fn clear(range: Range<usize>, time: Time) {
    let word = Record(EMPTY).by(0, time.min(LAST_TIME)).0;
    for_each_leaf(range, |cell| {
        if time != 0 || cell.word().load(Relaxed) != 0 {
            cell.word().store(word, Relaxed);
        }
    });
}

/// Makes each access of `range` take the slow path, which asks whose stack it is.
pub fn mark_stack(range: Range<usize>) {
    for_each_leaf(range, |cell| cell.word().store(STACK, Relaxed));
}

/// Shows `visit` each record in `range`, in order, with the bytes of its cell.
pub fn accesses_in(
    spills: &Spills,
    range: Range<usize>,
    mut visit: impl FnMut(Range<usize>, Record),
) {
    for_each_leaf(range, |cell| {
        let bytes = cell.address..cell.address + cell.bytes();
        match cell.get() {
            Contents::Stack => {}
            Contents::One(record) => visit(bytes, record),
            Contents::Spilled(_) => {
                let records = spills.shard(cell).get(&cell).cloned().unwrap_or_default();
                records.into_iter().for_each(|record| visit(bytes.clone(), record));
            }
        }
    });
}
