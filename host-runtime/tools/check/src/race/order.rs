//! What each thread of one team is ordered after: by barriers, by warps, and by releases and acquires.
//!
//! The team has one current time. That moves on at each barrier and each release, so a clock need only
//! say up to which time it covers a thread. A kernel that only uses barriers never makes a clock.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use ferry_os::lock;
use rustc_hash::FxHashMap;

use super::clock::{Clock, Entry, WHOLE_TEAM};
use super::record::Record;
use super::tasks::Tasks;
use super::time::{LAST_TIME, LaunchTimes, TeamLog, Time, Timeline};

/// The most entries in a clock that teams share. Without a limit, a counter that every thread of a grid
/// acquires would take quadratic time.
const MOST_SHARED_ENTRIES: usize = 512;
const FIRST_RUN: Time = 16;
const LONGEST_RUN: Time = 1 << 20;

/// Whom a release or an acquire is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Team,
    Device,
}

/// What has been released to the whole device, by address.
pub struct Releases {
    clocks: Mutex<BTreeMap<usize, Clock>>,
    is_used: AtomicBool,
}

impl Releases {
    pub const fn new() -> Self {
        Self { clocks: Mutex::new(BTreeMap::new()), is_used: AtomicBool::new(false) }
    }

    pub fn clear(&self) {
        lock(&self.clocks).clear();
        self.is_used.store(false, SeqCst);
    }

    fn add(&self, address: usize, clock: &Clock) {
        self.is_used.store(true, SeqCst);
        let mut clocks = lock(&self.clocks);
        let all = clocks.entry(address).or_default();
        all.join(clock);
        all.limit(MOST_SHARED_ENTRIES);
    }

    fn get(&self, address: usize) -> Option<Clock> {
        self.is_used.load(SeqCst).then(|| lock(&self.clocks).get(&address).cloned())?
    }
}

/// Arrays are by [`Reach`].
#[derive(Default)]
struct Knowledge {
    /// What it is ordered after.
    known: Clock,
    /// What it was ordered after at its latest release fence, which a relaxed store hands on.
    fenced: [Clock; 2],
    /// What its relaxed loads have met, which an acquire fence makes known.
    pending: [Clock; 2],
    /// The same from [`FAULTY_SECTIONS`], which it forgets if it takes a lock itself.
    doubtful: [Clock; 2],
}

/// Added to the address of a lock, for what sections with only one of their two fences have released.
/// Two such sections may run in either order, so neither counts as ordered after the other.
const FAULTY_SECTIONS: usize = 1 << 63;

/// A thread's time with a lock that the program has made of atomics and fences.
struct Section {
    lock: usize,
    /// What the thread was ordered after as it began.
    before: [Clock; 2],
    /// How many of its fences reach that far.
    fences: [u32; 2],
}

pub struct Order {
    timeline: &'static Timeline,
    releases: &'static Releases,
    pub launch: Arc<LaunchTimes>,
    /// [`LAST_TIME`] once there are none left.
    pub now: Time,
    /// The team's first time, and the first since its latest barrier.
    pub start: Time,
    pub floor: Time,
    /// The core's present run, from the team's first time in it.
    run: Range<Time>,
    next_run: Time,
    earlier_runs: Vec<Range<Time>>,
    team: u64,
    pub log: TeamLog,
    /// What barriers have made common to all threads.
    common: Knowledge,
    threads: FxHashMap<u32, Knowledge>,
    tasks: FxHashMap<u32, Tasks>,
    /// The latest of each thread.
    sections: FxHashMap<u32, Section>,
    /// What has been released to the team since its latest barrier, by address.
    team_releases: FxHashMap<usize, Clock>,
}

impl Order {
    /// It has a time of its own, before any team's.
    pub fn new(
        timeline: &'static Timeline,
        releases: &'static Releases,
        launch: Arc<LaunchTimes>,
    ) -> Self {
        let run = timeline.draw(&launch, FIRST_RUN).unwrap_or(LAST_TIME..LAST_TIME);
        let (earlier_runs, team, log, common, threads, tasks, sections, team_releases) =
            Default::default();
        let (now, next_run) = (run.start, FIRST_RUN);
        let (start, floor) = (now, now);
        #[rustfmt::skip]
        return Self {
            timeline, releases, launch, now, start, floor, run, next_run, earlier_runs, team, log,
            common, threads, tasks, sections, team_releases,
        };
    }

    fn tick(&mut self) {
        if self.now + 1 < self.run.end {
            self.now += 1;
        } else if self.now != LAST_TIME {
            self.next_run = LONGEST_RUN.min(2 * self.next_run);
            let next = self.timeline.draw(&self.launch, self.next_run);
            let next = next.unwrap_or(LAST_TIME..LAST_TIME);
            self.now = next.start;
            self.earlier_runs.push(std::mem::replace(&mut self.run, next));
        }
    }

    /// The team's times so far.
    fn runs(&self) -> impl Iterator<Item = Range<Time>> + use<'_> {
        self.earlier_runs.iter().cloned().chain(std::iter::once(self.run.start..self.now + 1))
    }

    pub fn begin_team(&mut self, team: u64) {
        self.tick();
        (self.start, self.run.start, self.team) = (self.now, self.now, team);
        self.earlier_runs.clear();
        // No access has the first time, which marks shared memory that is set and that nothing can race with.
        self.tick();
        self.floor = self.now;
        if !self.threads.is_empty() || !self.common.is_empty() {
            (self.common, self.threads, self.sections, self.team_releases) = Default::default();
        }
        self.tasks.clear();
    }

    pub fn end_team(&mut self) {
        for run in
            self.earlier_runs.iter().cloned().chain(std::iter::once(self.run.start..self.now + 1))
        {
            self.log.add(run, self.team);
        }
    }

    #[inline]
    pub fn is_own(&self, time: Time) -> bool {
        (self.run.start..=self.now).contains(&time)
            || time >= self.start && self.earlier_runs.iter().any(|it| it.contains(&time))
    }

    /// Whether nothing but barriers has ordered the team's threads.
    #[inline]
    pub fn has_only_barriers(&self) -> bool {
        self.threads.is_empty() && self.tasks.is_empty() && self.common.known.is_empty()
    }

    /// Whether all that `record` stands for comes before what `thread` does now.
    #[inline]
    pub fn is_before(&self, record: Record, thread: u32) -> bool {
        if self.has_only_barriers() {
            let in_sequence = record.thread() == thread && !record.has(Record::MANY_THREADS);
            return self.is_own(record.time())
                && !record.has(Record::MANY_TEAMS)
                && (record.time() < self.floor || in_sequence);
        }
        let own = self.threads.get(&thread).map(|it| &it.known);
        self.is_covered(record, thread, || own.into_iter().chain([&self.common.known]))
    }

    /// The same for an access that passes a card's caches, and so needs no fence after a flag that it
    /// has waited for. A lock guards other data too, so taking one always needs a fence.
    pub fn is_before_uncached(&self, record: Record, thread: u32) -> bool {
        let all = self.threads.get(&thread).into_iter().chain([&self.common]);
        let clocks = || all.clone().flat_map(|it| it.pending.iter().chain(&it.doubtful));
        self.sections.get(&thread).is_none_or(|it| it.fences[0] != 0)
            && self.is_covered(record, thread, clocks)
    }

    #[inline]
    fn is_covered<'a, I: Iterator<Item = &'a Clock>>(
        &self,
        record: Record,
        thread: u32,
        clocks: impl Fn() -> I,
    ) -> bool {
        let (time, is_own) = (record.time(), self.is_own(record.time()));
        let by_barrier = is_own && time < self.floor;
        let in_sequence = is_own && record.thread() == thread;
        let tasks = self.tasks.get(&thread);
        // Who the others were is forgotten. A thread that has heard from any may have heard from them.
        let may_know_others = match () {
            () if record.has(Record::MANY_TEAMS) => {
                clocks().any(|it| it.reaches_beyond(|time| self.is_own(time)))
            }
            () if record.has(Record::MANY_THREADS) && !by_barrier => {
                tasks.is_some() || clocks().any(|it| !it.is_empty())
            }
            () => true,
        };
        may_know_others
            && (by_barrier
                || in_sequence && tasks.is_none_or(|it| it.sees(time))
                || clocks().any(|it| it.covers(record.thread(), time)))
    }

    /// All threads of the team have met.
    pub fn barrier(&mut self) {
        self.tick();
        self.floor = self.now;
        self.tasks.clear();
        if self.threads.is_empty() {
            return;
        }
        let mut common = std::mem::take(&mut self.common);
        for thread in std::mem::take(&mut self.threads).into_values() {
            common.known.join(&thread.known);
            // Programs count on one thread's fence for another's atomic, with a barrier between them.
            common.fenced[1].join(&thread.fenced[1]);
            common.pending[1].join(&thread.pending[1]);
            common.pending[1].join(&thread.doubtful[1]);
        }
        common.known.retain(|it| !self.is_own(it.first));
        self.common = common;
        self.sections.clear();
        self.team_releases.clear();
    }

    /// These threads have met, and ordered their accesses.
    pub fn meet(&mut self, threads: &[u32]) {
        let mut all = Clock::default();
        threads.iter().filter_map(|it| self.threads.get(it)).for_each(|it| all.join(&it.known));
        all.add(threads.iter().flat_map(|&thread| self.entries(thread)));
        threads.iter().for_each(|&it| self.threads.entry(it).or_default().known = all.clone());
        self.tick();
    }

    /// What `thread` has done since the latest barrier.
    fn entries(&self, thread: u32) -> impl Iterator<Item = Entry> + use<'_> {
        let recent = self.runs().filter(|run| run.end > self.floor);
        recent.map(move |run| Entry { first: run.start, thread, last: run.end - 1 })
    }

    /// All that `thread` is ordered after, for the team and, if that is its `reach`, for the device.
    fn snapshot(&mut self, thread: u32, reach: Reach) -> [Clock; 2] {
        let mut for_team = self.threads.entry(thread).or_default().known.clone();
        for_team.add(self.entries(thread));
        let mut for_device = Clock::default();
        if reach == Reach::Device {
            for_device = for_team.clone();
            for_device.join(&self.common.known);
            let before_barrier = self.runs().filter(|run| run.start < self.floor);
            for_device.add(before_barrier.map(|run| Entry {
                first: run.start,
                thread: WHOLE_TEAM,
                last: run.end.min(self.floor) - 1,
            }));
        }
        self.tick();
        [for_team, for_device]
    }

    pub fn fence(&mut self, thread: u32, reach: Reach, acquires: bool, releases: bool) {
        if let Some(section) = self.sections.get_mut(&thread) {
            section.fences[..=reach as usize].iter_mut().for_each(|it| *it += 1);
        }
        if acquires {
            let own = self.threads.entry(thread).or_default();
            for index in 0..=reach as usize {
                own.known.join(&std::mem::take(&mut own.pending[index]));
                own.known.join(&std::mem::take(&mut own.doubtful[index]));
                own.known.join(&self.common.pending[index]);
            }
        }
        if releases {
            let clocks = self.snapshot(thread, reach).into_iter().take(reach as usize + 1);
            let fenced = &mut self.threads.entry(thread).or_default().fenced;
            fenced.iter_mut().zip(clocks).for_each(|(old, new)| *old = new);
        }
    }

    /// An atomic write is about to happen.
    pub fn store(&mut self, thread: u32, address: usize, reach: Reach, releases: bool) {
        let clocks = match self.threads.get(&thread) {
            _ if releases => self.snapshot(thread, reach),
            Some(own) => own.fenced.clone(),
            None => Default::default(),
        };
        let ends_section = self.sections.get(&thread).is_some_and(|it| it.lock == address);
        match ends_section.then(|| self.sections.remove(&thread)).flatten() {
            Some(Section { before, fences, .. }) if fences.contains(&1) && !releases => {
                let sure =
                    [0, 1].map(|it| if fences[it] == 1 { &before } else { &clocks }[it].clone());
                self.release(address, reach, sure);
                self.release(address + FAULTY_SECTIONS, reach, clocks);
            }
            _ => self.release(address, reach, clocks),
        }
    }

    fn release(&mut self, address: usize, reach: Reach, [for_team, mut for_device]: [Clock; 2]) {
        if !for_team.is_empty() {
            self.team_releases.entry(address).or_default().join(&for_team);
        }
        for_device.join(&self.common.fenced[1]);
        if reach == Reach::Device && !for_device.is_empty() {
            self.releases.add(address, &for_device);
        }
    }

    /// An atomic read has just happened.
    pub fn load(&mut self, thread: u32, address: usize, reach: Reach, acquires: bool) {
        for key in [address, address + FAULTY_SECTIONS] {
            let of_device = (reach == Reach::Device).then(|| self.releases.get(key)).flatten();
            let met = [self.team_releases.get(&key), of_device.as_ref()];
            for (index, clock) in met.into_iter().enumerate() {
                let Some(clock) = clock else { continue };
                let own = self.threads.entry(thread).or_default();
                let met = if key == address { &mut own.pending } else { &mut own.doubtful };
                if acquires { &mut own.known } else { &mut met[index] }.join(clock);
            }
        }
    }

    /// A relaxed compare-exchange has just taken the lock at `address`.
    pub fn begin_section(&mut self, thread: u32, address: usize) {
        let before = self.snapshot(thread, Reach::Device);
        self.threads.entry(thread).or_default().doubtful = Default::default();
        self.sections.insert(thread, Section { lock: address, before, fences: [0; 2] });
    }

    /// Lends the tasks of `thread`, with a time that no access has had yet.
    pub fn with_tasks(&mut self, thread: u32, change: impl FnOnce(&mut Tasks, Time)) {
        self.tick();
        change(self.tasks.entry(thread).or_insert_with(Tasks::new), self.now);
    }

    /// The same without the time, if the thread has made any since the latest barrier.
    pub fn tasks(&mut self, thread: u32) -> Option<&mut Tasks> {
        self.tasks.get_mut(&thread)
    }
}

impl Knowledge {
    fn is_empty(&self) -> bool {
        [&self.known, &self.fenced[1], &self.pending[1]].iter().all(|it| it.is_empty())
    }
}
