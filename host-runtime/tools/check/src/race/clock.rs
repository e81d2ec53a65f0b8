//! A sparse vector clock: the accesses of other threads that something is ordered after.

use std::ops::Range;
use std::sync::Arc;

use super::time::Time;

/// Stands for every thread of a team.
pub const WHOLE_TEAM: u32 = u32::MAX;

/// What `thread` did from `first` to `last`. `first` starts a run of one team's times.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub first: Time,
    pub thread: u32,
    pub last: Time,
}

#[derive(Clone, Default)]
pub struct Clock {
    /// By `first`, then by thread. Copies share it.
    entries: Option<Arc<[Entry]>>,
    /// The times of entries that were given up to keep it small. All threads count as covered in them.
    blanket: Range<Time>,
}

impl Clock {
    fn entries(&self) -> &[Entry] {
        self.entries.as_deref().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_none() && self.blanket.is_empty()
    }

    /// Whether it covers any time for which `is_own` is false.
    pub fn reaches_beyond(&self, is_own: impl Fn(Time) -> bool) -> bool {
        !self.blanket.is_empty() || self.entries().iter().any(|it| !is_own(it.first))
    }

    pub fn covers(&self, thread: u32, time: Time) -> bool {
        let entries = self.entries();
        // Runs never overlap, so only the latest that starts by then can hold the time.
        let earlier = &entries[..entries.partition_point(|it| it.first <= time)];
        let has = |first: Time, thread: u32| {
            let found = earlier.binary_search_by_key(&(first, thread), |it| (it.first, it.thread));
            found.is_ok_and(|index| time <= earlier[index].last)
        };
        self.blanket.contains(&time)
            || earlier.last().is_some_and(|it| has(it.first, WHOLE_TEAM) || has(it.first, thread))
    }

    pub fn join(&mut self, other: &Self) {
        if !other.blanket.is_empty() {
            self.widen(other.blanket.clone());
        }
        match (&self.entries, &other.entries) {
            (_, None) => {}
            (None, some) => self.entries.clone_from(some),
            (Some(own), Some(more)) if Arc::ptr_eq(own, more) => {}
            (Some(_), Some(more)) => self.add(more.iter().copied()),
        }
    }

    pub fn add(&mut self, more: impl Iterator<Item = Entry>) {
        let mut all = Vec::from_iter(self.entries().iter().copied().chain(more));
        // It is made of two sorted runs, which this sort merges in linear time.
        all.sort_by_key(|it| (it.first, it.thread));
        all.dedup_by(|next, kept| {
            let is_same = (next.first, next.thread) == (kept.first, kept.thread);
            kept.last = if is_same { kept.last.max(next.last) } else { kept.last };
            is_same
        });
        self.set(all);
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&Entry) -> bool) {
        self.set(self.entries().iter().copied().filter(is_wanted).collect());
    }

    /// Gives up all entries if there are more than `most`.
    pub fn limit(&mut self, most: usize) {
        if let [first, ..] = *self.entries()
            && self.entries().len() > most
        {
            let last = self.entries().iter().fold(first.last, |last, it| last.max(it.last));
            self.widen(first.first..last + 1);
            self.entries = None;
        }
    }

    fn widen(&mut self, times: Range<Time>) {
        self.blanket = match self.blanket.is_empty() {
            true => times,
            false => self.blanket.start.min(times.start)..self.blanket.end.max(times.end),
        };
    }

    fn set(&mut self, entries: Vec<Entry>) {
        self.entries = (!entries.is_empty()).then(|| entries.into());
    }
}
