//! The times of accesses.
//!
//! All cores draw their times from one counter, in runs. So a time tells the launch and the team of an
//! access, and everything from earlier launches becomes harmless without any shadow being cleared.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock};

use ferry_os::lock;

pub type Time = u32;

/// Later times mark shadow that is no record.
pub const LAST_TIME: Time = Time::MAX - 1;

pub struct Timeline {
    next: AtomicU32,
    running: Mutex<Vec<Arc<LaunchTimes>>>,
}

/// The times of one launch.
pub struct LaunchTimes {
    pub start: Time,
    /// Every time before this is of a launch that had ended when this one began.
    pub horizon: Time,
    /// The runs before `start` of the launches that had not.
    older: Vec<Range<Time>>,
    /// In order.
    runs: RwLock<Vec<Range<Time>>>,
    /// How many more readers may be kept one by one.
    pub precision: Arc<AtomicUsize>,
}

impl Timeline {
    pub const fn new() -> Self {
        Self { next: AtomicU32::new(1), running: Mutex::new(Vec::new()) }
    }

    /// Once half of all times are used, it starts again at a quiet moment, after `forget_all` has run.
    pub fn begin(
        &self,
        precision: Arc<AtomicUsize>,
        forget_all: impl FnOnce(),
    ) -> Arc<LaunchTimes> {
        let mut running = lock(&self.running);
        if running.is_empty() && self.next.load(Relaxed) > LAST_TIME / 2 {
            forget_all();
            self.next.store(1, Relaxed);
        }
        let start = self.next.load(Relaxed);
        let horizon = running.iter().map(|it| it.start).fold(start, Time::min);
        let older = running.iter().flat_map(|it| it.runs()).collect();
        let launch = LaunchTimes { start, horizon, older, runs: RwLock::default(), precision };
        Arc::clone(running.push_mut(Arc::new(launch)))
    }

    /// Gives the earliest horizon of the launches that still run. If there is none, `when_idle` has run.
    pub fn end(&self, launch: &Arc<LaunchTimes>, when_idle: impl FnOnce()) -> Option<Time> {
        let mut running = lock(&self.running);
        running.retain(|it| !Arc::ptr_eq(it, launch));
        running.is_empty().then(when_idle);
        running.iter().map(|it| it.horizon).min()
    }

    /// A run of `count` times for `launch`, unless none are left.
    pub fn draw(&self, launch: &LaunchTimes, count: Time) -> Option<Range<Time>> {
        // So that a launch which begins meanwhile finds the run among this one's.
        let _running = lock(&self.running);
        let start = self.next.load(Relaxed);
        let run = start..start.checked_add(count).filter(|&end| end <= LAST_TIME)?;
        self.next.store(run.end, Relaxed);
        launch.runs.write().unwrap_or_else(|it| it.into_inner()).push(run.clone());
        Some(run)
    }
}

impl LaunchTimes {
    pub fn runs(&self) -> Vec<Range<Time>> {
        self.runs.read().unwrap_or_else(|it| it.into_inner()).clone()
    }

    /// Whether `time` is of a launch that had ended when this one began.
    #[inline]
    pub fn is_past(&self, time: Time) -> bool {
        time < self.start
            && (time < self.horizon || !self.older.iter().any(|it| it.contains(&time)))
    }
}

/// Which team had which times, on one core.
#[derive(Default)]
pub struct TeamLog(Vec<Stretch>);

/// Consecutive teams that each took `step` times.
struct Stretch {
    times: Range<Time>,
    first_team: u64,
    teams: u32,
    step: Time,
}

impl TeamLog {
    pub fn add(&mut self, times: Range<Time>, team: u64) {
        let step = times.len() as Time;
        match self.0.last_mut() {
            Some(last)
                if (last.times.end, last.step) == (times.start, step)
                    && last.first_team + u64::from(last.teams) == team =>
            {
                (last.times.end, last.teams) = (times.end, last.teams + 1);
            }
            _ => self.0.push(Stretch { times, first_team: team, teams: 1, step }),
        }
    }

    pub fn team_at(&self, time: Time) -> Option<u64> {
        let stretch = self.0.get(self.0.partition_point(|it| it.times.end <= time))?;
        Some(stretch.first_team + u64::from(time.checked_sub(stretch.times.start)? / stretch.step))
    }
}
