//! Which copies are compared in full. Hashing is about as slow as copying, so it has a budget.

use std::ops::RangeInclusive;

use ferry_runtime::Transfer;
use ferry_runtime::mapping::SourceLocation;
use ferry_runtime::plugin::{HostAddr, Timestamp};
use rustc_hash::FxHashMap;

/// These runs of a clause are hashed whatever the budget. They are the first that can repeat another.
const ALWAYS_HASHED: RangeInclusive<u64> = 2..=4;
/// This one is read back whatever the budget. The runs on both sides of it have hashes.
const ALWAYS_READ_BACK: u64 = 3;
/// Reading back costs this many times as much as hashing.
const READ_BACK_COST: usize = 3;

pub struct Schedule {
    /// `None` if everything is compared.
    budget: Option<Budget>,
    runs: FxHashMap<Clause, u64>,
}

#[derive(PartialEq, Eq, Hash)]
struct Clause {
    location: HostAddr,
    name: HostAddr,
    is_send: bool,
    /// The logarithm of its size.
    magnitude: u32,
}

/// How closely to look at one copy.
#[derive(Clone, Copy)]
pub struct Scrutiny {
    pub in_full: bool,
    /// Whether to see if kernels change the device's copy.
    pub reads_back: bool,
}

impl Schedule {
    pub fn new(is_exact: bool) -> Self {
        let budget = (!is_exact).then(|| Budget::new(Timestamp::now()));
        Self { budget, runs: FxHashMap::default() }
    }

    /// Counts a copy, which is not empty, and pays for what it gets.
    pub fn next(&mut self, location: &SourceLocation, copy: &Transfer, is_send: bool) -> Scrutiny {
        let Some(budget) = &mut self.budget else {
            return Scrutiny { in_full: true, reads_back: is_send };
        };
        let (location, name) = (HostAddr::of(location), HostAddr::of(copy.written_as));
        let clause = Clause { location, name, is_send, magnitude: copy.bytes.ilog2() };
        let run = *self.runs.entry(clause).and_modify(|run| *run += 1).or_insert(1);
        let now = Timestamp::now();
        let in_full = budget.allows(copy.bytes, now) || ALWAYS_HASHED.contains(&run);
        // Unnamed clauses share one count, so any run may be the first of one of them.
        let is_due =
            run.is_power_of_two() || run == ALWAYS_READ_BACK || !copy.written_as.is_known();
        let reads_back = is_send
            && in_full
            && is_due
            && (budget.allows(READ_BACK_COST * copy.bytes, now) || run == ALWAYS_READ_BACK);
        Scrutiny { in_full, reads_back }
    }
}

/// How many bytes may be hashed. They come in bursts, since a hash is of use only beside that of the
/// copy before it.
struct Budget {
    credit: i64,
    is_spending: bool,
    updated: Timestamp,
    largest: i64,
}

impl Budget {
    /// Enough for all the copies of a small program.
    const FIRST_CREDIT: i64 = 128 << 20;
    /// At 10 GB/s, hashing then takes about 0.5% of the time.
    const NANOSECONDS_PER_BYTE: u64 = 20;
    const COPIES_PER_BURST: i64 = 32;

    fn new(now: Timestamp) -> Self {
        Self { credit: Self::FIRST_CREDIT, is_spending: true, updated: now, largest: 0 }
    }

    /// Whether `bytes` may be hashed now. If so, they are paid for.
    fn allows(&mut self, bytes: usize, now: Timestamp) -> bool {
        let earned = now.0.saturating_sub(self.updated.0) / Self::NANOSECONDS_PER_BYTE;
        self.updated = self.updated.max(now);
        self.largest = self.largest.max(bytes as i64);
        self.credit += earned as i64;
        let needed = if self.is_spending { 1 } else { Self::COPIES_PER_BURST * self.largest };
        self.is_spending = self.credit >= needed;
        if self.is_spending {
            self.credit -= bytes as i64;
        }
        self.is_spending
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_hashes_a_small_share_in_bursts() {
        const COPY_BYTES: usize = 1 << 20;
        let mut budget = Budget::new(Timestamp(0));
        let every_100_us = (0..100_000).map(|n| budget.allows(COPY_BYTES, Timestamp(n * 100_000)));
        let hashed = Vec::from_iter(every_100_us);
        let bursts = hashed.split(|&it| !it).map(<[bool]>::len).filter(|&length| length > 0);
        let bursts = Vec::from_iter(bursts);
        assert!(bursts[0] >= 128 && bursts.len() > 10, "{bursts:?}");
        assert!(bursts[1..bursts.len() - 1].iter().all(|length| (32..40).contains(length)));
        assert!(bursts.iter().sum::<usize>() < 650);
    }
}
