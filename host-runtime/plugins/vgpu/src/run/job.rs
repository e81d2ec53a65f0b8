//! One launch, as the cores that work on it see it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use ferry_os::lock;
use ferry_plugin::{Error, Grid, Launch, Result};

use super::shuffle::Permutation;
use crate::events::LaunchSubscriber;
use crate::kernel::LoadedKernel;
use crate::processor;

/// About as many teams as a large card keeps resident, and so lets wait for each other.
const MOST_RESIDENT_TEAMS: usize = 264;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Aligned([u8; 64]);

pub struct Job {
    pub kernel: Arc<LoadedKernel>,
    pub grid: Grid,
    pub dynamic_shared_bytes: u32,
    /// How many should work on it.
    pub cores: usize,
    pub subscribers: Vec<Arc<dyn LaunchSubscriber>>,
    arguments: Vec<Aligned>,
    order: Option<Permutation>,
    progress: Mutex<Progress>,
    finished: Condvar,
    failed: AtomicBool,
}

/// What could end a stall.
#[derive(PartialEq, Eq)]
pub enum Relief {
    /// Some team may still be working.
    Waiting,
    /// Every running team is stalled, and may be waiting for others. This many more should start.
    MoreTeams(usize),
    None,
}

/// A stalled core's part in a round of [`Job::relieve`].
#[derive(Clone, Copy)]
pub struct Vote {
    round: u64,
    is_counted: bool,
}

struct Progress {
    /// The turns that nobody has taken; the last range is taken first.
    waiting: Vec<Range<u64>>,
    active: usize,
    joined: usize,
    /// How many cores will have joined, once those that were sent for have come.
    expected: usize,
    /// Changes whenever a core may have done what another is waiting for.
    round: u64,
    /// The cores that have polled in vain from one report to the next, within this round.
    stalled: usize,
    is_awaited: bool,
    error: Option<Error>,
}

impl Progress {
    fn next_round(&mut self) {
        (self.round, self.stalled) = (self.round + 1, 0);
    }
}

impl Job {
    pub fn new(kernel: Arc<LoadedKernel>, launch: &Launch<'_>) -> Self {
        let (grid, settings) = (launch.grid, kernel.machine.settings);
        let teams: u64 = grid.teams.iter().map(|&extent| u64::from(extent)).product();
        let arguments = launch.arguments.chunks(size_of::<Aligned>()).map(|bytes| {
            let mut chunk = Aligned([0; _]);
            chunk.0[..bytes.len()].copy_from_slice(bytes);
            chunk
        });
        let order =
            settings.seed.map(|seed| Permutation::new(teams, &mut fastrand::Rng::with_seed(seed)));
        let subscribers = kernel.subscription.begin_launch(launch.id, &kernel.about);
        // Only one core can repeat its order of events.
        let is_ordered = order.is_some() || subscribers.iter().any(|it| it.wants_one_core());
        let cores = if is_ordered { 1 } else { settings.cores.min(teams as usize) };
        let waiting = std::iter::once(0..teams).collect();
        Self {
            subscribers,
            kernel,
            grid,
            dynamic_shared_bytes: launch.dynamic_shared_bytes,
            cores: cores.min(most_resident_teams(grid)),
            arguments: arguments.collect(),
            order,
            progress: Mutex::new(Progress {
                waiting,
                active: 0,
                joined: 0,
                expected: 0,
                round: 0,
                stalled: 0,
                is_awaited: false,
                error: None,
            }),
            finished: Condvar::new(),
            failed: AtomicBool::new(false),
        }
    }

    pub fn arguments(&self) -> *const u8 {
        self.arguments.as_ptr().cast()
    }

    /// The team that runs in this turn.
    pub fn team(&self, turn: u64) -> u64 {
        self.order.as_ref().map_or(turn, |order| order.apply(turn))
    }

    /// Counts the caller in and gives it a number, unless nothing is left to do.
    pub fn join(&self) -> Option<usize> {
        let mut progress = lock(&self.progress);
        if progress.waiting.is_empty() {
            return None;
        }
        progress.active += 1;
        progress.joined += 1;
        Some(progress.joined - 1)
    }

    /// Takes some turns: many at first, to keep each core in one part of memory, and few at last.
    pub fn claim(&self) -> Option<Range<u64>> {
        let waiting = &mut lock(&self.progress).waiting;
        let rest = waiting.pop()?;
        let end = rest.start + (rest.end - rest.start).div_ceil(4 * self.cores as u64);
        waiting.extend((end < rest.end).then_some(end..rest.end));
        Some(rest.start..end)
    }

    pub fn leave(&self, outcome: Result<()>) {
        let mut progress = lock(&self.progress);
        progress.active -= 1;
        progress.next_round();
        if let Err(error) = outcome {
            progress.error.get_or_insert(error);
            self.stop(&mut progress);
        }
        if progress.active == 0 && progress.is_awaited {
            self.finished.notify_all();
        }
    }

    /// Tells the other cores to stop. The caller will leave with the reason.
    pub fn cancel(&self) {
        self.stop(&mut lock(&self.progress));
    }

    fn stop(&self, progress: &mut Progress) {
        progress.waiting.clear();
        self.failed.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    /// Waits for the other cores, once the caller has left.
    pub fn outcome(&self) -> Result<()> {
        let mut progress = lock(&self.progress);
        progress.is_awaited = true;
        let waited = self.finished.wait_while(progress, |it| it.active > 0);
        waited.unwrap_or_else(PoisonError::into_inner).error.take().map_or(Ok(()), Err)
    }

    /// Called by a core that was stalled, and has got further.
    pub fn end_stall(&self) {
        lock(&self.progress).next_round();
    }

    /// Called again and again by a stalled core, which gives back its other `turns`.
    ///
    /// A core that the system has set aside may look stalled long after its wait is over. So it
    /// counts only once it has polled for a while since any core last did anything else.
    pub fn relieve(&self, turns: Range<u64>, vote: &mut Option<Vote>) -> Relief {
        let mut progress = lock(&self.progress);
        if !turns.is_empty() && !self.has_failed() {
            progress.waiting.push(turns);
        }
        if vote.is_none() {
            progress.next_round();
        }
        let earlier = vote.filter(|it| it.round == progress.round);
        progress.stalled += usize::from(earlier.is_some_and(|it| !it.is_counted));
        *vote = Some(Vote { round: progress.round, is_counted: earlier.is_some() });
        if progress.stalled < progress.active {
            return Relief::Waiting;
        }
        let most = MOST_RESIDENT_TEAMS.min(most_resident_teams(self.grid));
        let waiting: u64 = progress.waiting.iter().map(|turns| turns.end - turns.start).sum();
        // Every core takes part in a round, so adding one at a time would take quadratic time.
        match progress.active.min(most.saturating_sub(progress.active)).min(waiting as usize) {
            0 => Relief::None,
            _ if progress.joined < progress.expected => Relief::Waiting,
            more => {
                progress.expected = progress.joined + more;
                Relief::MoreTeams(more)
            }
        }
    }
}

fn most_resident_teams(grid: Grid) -> usize {
    processor::most_resident_teams(grid.threads.iter().product::<u32>() as usize)
}
