//! Checks that the threads of one team meet at the same barriers.
//!
//! A team's barrier is for all its threads, and the nth that each reaches is the same one. A region's
//! is for the first threads of the team, which reach none of the team's meanwhile.

use ferry_plugin_vgpu::monitor::Core;
use ferry_runtime::abi::extension::marks::BARRIER_PERIOD;

use crate::evidence::{Divergence, Waiter};

#[derive(Clone, Copy)]
pub enum Arrival {
    Team {
        is_aligned: bool,
    },
    Region {
        threads: u32,
    },
    /// At a region's barrier, whose size only thread 0's weight tells.
    Counted {
        weight: u32,
    },
    /// At the end of the kernel.
    End,
}

pub struct Outcome {
    /// Only a team's first is told, since the rest follow from it.
    pub divergence: Option<Divergence>,
    /// Whether threads would now wait for ever.
    pub is_deadlock: bool,
}

/// The arrivals at one barrier.
struct Round {
    first: Waiter,
    arrived: u32,
    /// The lowest thread at a team's barrier.
    lowest: u32,
    /// The threads that a region's barrier is known to be for, and whether there may be more.
    threads: u32,
    is_exact: bool,
    is_aligned: bool,
}

pub struct Barriers {
    is_bare: bool,
    /// The team's barriers that each thread has reached, and that the furthest has.
    reached: Vec<u32>,
    furthest: u32,
    of_team: Option<Round>,
    of_region: Option<Round>,
    lowest_ended: Option<u32>,
    has_diverged: bool,
}

impl Round {
    fn new(core: Core<'_>, barrier: u32, is_aligned: bool) -> Self {
        let first = waiter(core, barrier);
        Self { lowest: first.thread, first, arrived: 0, threads: 0, is_exact: false, is_aligned }
    }
}

fn waiter(core: Core<'_>, barrier: u32) -> Waiter {
    Waiter { barrier, thread: core.thread(), backtrace: core.backtrace() }
}

impl Barriers {
    pub fn new(threads: u32, is_bare: bool) -> Self {
        let reached = vec![0; threads as usize];
        Self {
            is_bare,
            reached,
            furthest: 0,
            of_team: None,
            of_region: None,
            lowest_ended: None,
            has_diverged: false,
        }
    }

    #[inline]
    pub fn arrive(&mut self, core: Core<'_>, barrier: u32, arrival: Arrival) -> Option<Outcome> {
        match arrival {
            Arrival::Team { is_aligned } => self.arrive_with_team(core, barrier, is_aligned),
            _ if self.is_bare => None,
            Arrival::End => {
                let thread = core.thread();
                self.lowest_ended = Some(self.lowest_ended.map_or(thread, |it| it.min(thread)));
                let region = self.of_region.take_if(|it| thread < it.threads)?;
                Some(self.diverge(core.team(), region.first, None, thread, true))
            }
            Arrival::Region { threads } => self.arrive_with_region(core, barrier, Some(threads)),
            Arrival::Counted { weight } => {
                let threads =
                    (core.thread() == 0).then(|| (BARRIER_PERIOD + 1).saturating_sub(weight));
                self.arrive_with_region(core, barrier, threads)
            }
        }
    }

    #[inline]
    fn arrive_with_team(
        &mut self,
        core: Core<'_>,
        barrier: u32,
        is_aligned: bool,
    ) -> Option<Outcome> {
        let thread = core.thread();
        if let Some(region) = self.of_region.take_if(|it| thread < it.threads) {
            return Some(self.diverge(core.team(), region.first, None, thread, true));
        }
        let mut outcome = None;
        if self.reached[thread as usize] == self.furthest {
            outcome = self.check_attendance(core.team());
            self.furthest += 1;
            self.of_team = Some(Round::new(core, barrier, is_aligned));
        }
        self.reached[thread as usize] += 1;
        let round = self.of_team.as_mut()?;
        (round.arrived, round.lowest) = (round.arrived + 1, round.lowest.min(thread));
        if round.first.barrier != barrier && round.is_aligned && is_aligned && !self.has_diverged {
            let first = round.first.clone();
            return Some(self.diverge(core.team(), first, Some(waiter(core, barrier)), 0, false));
        }
        outcome
    }

    fn arrive_with_region(
        &mut self,
        core: Core<'_>,
        barrier: u32,
        threads: Option<u32>,
    ) -> Option<Outcome> {
        let thread = core.thread();
        let round = self.of_region.get_or_insert_with(|| Round::new(core, barrier, true));
        round.arrived += 1;
        round.threads = round.threads.max(threads.unwrap_or(thread + 1));
        round.is_exact |= threads.is_some();
        let is_behind = self.reached[thread as usize] < self.furthest;
        let gone =
            self.of_team.as_ref().map(|it| it.lowest).filter(|&it| is_behind && it < round.threads);
        let gone = gone.or(self.lowest_ended.filter(|&it| it < round.threads));
        let differs = round.first.barrier != barrier && !self.has_diverged;
        let first = (gone.is_some() || differs).then(|| round.first.clone());
        self.of_region.take_if(|it| it.is_exact && it.arrived >= it.threads);
        let other = differs.then(|| waiter(core, barrier));
        Some(self.diverge(core.team(), first?, other, gone.unwrap_or(0), gone.is_some()))
    }

    /// Looks for threads that ended, rather than come to the team's latest barrier. Two different
    /// barriers often look like that, since the optimiser removes one that only the end follows.
    fn check_attendance(&mut self, team: u64) -> Option<Outcome> {
        let is_short = |it: &Round| it.is_aligned && (it.arrived as usize) < self.reached.len();
        let round = self.of_team.take().filter(is_short)?;
        let absent = self.reached.iter().position(|&count| count < self.furthest)?;
        Some(self.diverge(team, round.first, None, absent as u32, false))
    }

    #[cold]
    fn diverge(
        &mut self,
        team: u64,
        waiting: Waiter,
        other: Option<Waiter>,
        absent: u32,
        is_deadlock: bool,
    ) -> Outcome {
        let is_first = !std::mem::replace(&mut self.has_diverged, true);
        Outcome {
            divergence: is_first.then_some(Divergence { waiting, other, absent, team, teams: 1 }),
            is_deadlock,
        }
    }

    /// Makes ready for the core's next team.
    pub fn end_team(&mut self, team: u64) -> Option<Divergence> {
        let outcome = self.check_attendance(team);
        if self.furthest != 0 {
            self.reached.fill(0);
        }
        (self.furthest, self.of_region, self.has_diverged) = (0, None, false);
        self.lowest_ended = None;
        outcome?.divergence
    }
}
