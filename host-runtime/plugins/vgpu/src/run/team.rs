//! Whose turn it is in one team.
//!
//! This module knows nothing of stacks or compiled code. Threads that can go on come first, then
//! those that have not started, then those that poll. With a seed, any of them may.

use std::collections::VecDeque;

use fastrand::Rng;

use super::barrier::{Arrival, BARRIERS, Barrier};
use super::warp::{Exchange, Warp, bits};
use crate::registers::ThreadId;

/// Polls or iterations before a thread gives way: enough to pay for the switch, and few enough that
/// the lines it has touched are still in the cache.
const PATIENCE: i32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Resume the thread with this index.
    Resume(u16),
    /// Run the threads of [`Team::unstarted`].
    Start,
    Done,
    Deadlock,
}

#[derive(Default)]
pub struct Team {
    extents: [u32; 3],
    /// The logarithm of the warp size.
    shift: u32,
    /// The threads, in the order in which they start.
    order: Vec<ThreadId>,
    started: usize,
    /// Whether any thread has waited. Until then the fields below are left from an earlier team.
    has_waited: bool,
    warps: Vec<Warp>,
    live_warps: u64,
    barriers: Vec<Barrier>,
    used_barriers: u64,
    ready: VecDeque<u16>,
    polling: VecDeque<u16>,
    random: Option<Rng>,
}

impl Team {
    pub fn configure(&mut self, extents: [u32; 3], warp_size: u32) {
        self.shift = warp_size.ilog2();
        if extents != self.extents || self.random.is_some() {
            let [width, height, _] = extents;
            let id = |index: u32| ThreadId {
                coordinates: [index % width, index / width % height, index / width / height]
                    .map(|it| it as u16),
                index: index as u16,
            };
            self.order = (0..extents.iter().product()).map(id).collect();
            self.extents = extents;
        }
    }

    pub fn begin(&mut self, seed: Option<u64>) {
        (self.started, self.has_waited) = (0, false);
        self.random = seed.map(Rng::with_seed);
        if let Some(random) = &mut self.random {
            self.order.sort_unstable_by_key(|thread| thread.index);
            random.shuffle(&mut self.order);
        }
    }

    pub fn unstarted(&self) -> &[ThreadId] {
        &self.order[self.started..]
    }

    pub fn patience(&mut self) -> i32 {
        self.random.as_mut().map_or(PATIENCE, |random| random.i32(0..3))
    }

    /// Notes that the latest [`Step::Start`] has got as far as `thread`: all before it have ended.
    pub fn reach(&mut self, thread: u16) {
        if !self.has_waited {
            self.prepare_to_wait();
        }
        loop {
            let next = self.order[self.started].index;
            self.started += 1;
            if next == thread {
                return;
            }
            self.exit(next);
        }
    }

    /// Whether the latest [`Step::Start`] ran the whole team, given that it has ended with `thread`.
    pub fn ended_without_waiting(&self, thread: u16) -> bool {
        !self.has_waited && self.order.last().is_some_and(|last| last.index == thread)
    }

    fn prepare_to_wait(&mut self) {
        self.has_waited = true;
        let (threads, size) = (self.order.len(), 1 << self.shift);
        let warps = threads.div_ceil(size);
        if self.warps.len() < warps {
            self.warps.resize_with(warps, Warp::new);
        }
        for (index, warp) in self.warps[..warps].iter_mut().enumerate() {
            warp.reset(u64::MAX >> (64 - size.min(threads - index * size)));
        }
        self.live_warps = u64::MAX >> (64 - warps);
        self.barriers.resize(BARRIERS, Barrier::default());
        bits(self.used_barriers).for_each(|index| self.barriers[index] = Barrier::default());
        self.used_barriers = 0;
        self.ready.clear();
        self.polling.clear();
    }

    /// The warp and lane of a thread.
    #[inline]
    fn place(&self, thread: u16) -> (usize, usize) {
        (usize::from(thread) >> self.shift, usize::from(thread) & ((1 << self.shift) - 1) & 63)
    }

    /// Where to write the position of `thread`, before it converges or polls.
    #[inline]
    pub fn path(&mut self, thread: u16) -> &mut Vec<u64> {
        let (warp, lane) = self.place(thread);
        &mut self.warps[warp].paths[lane]
    }

    /// Whether lanes of this thread's warp wait in an operation without a mask.
    #[inline]
    pub fn is_converging(&self, thread: u16) -> bool {
        self.warps[self.place(thread).0].converging != 0
    }

    /// What the latest wait of `thread` gave.
    #[inline]
    pub fn result(&self, thread: u16) -> u64 {
        let (warp, lane) = self.place(thread);
        self.warps[warp].results[lane]
    }

    pub fn exit(&mut self, thread: u16) {
        let (warp, lane) = self.place(thread);
        self.warps[warp].live &= !(1 << lane);
        if self.warps[warp].live == 0 {
            self.live_warps &= !(1 << warp);
        }
        for lane in bits(self.warps[warp].masked) {
            if self.warps[warp].masked >> lane & 1 == 1 {
                let group = self.warps[warp].complete_masked(lane);
                self.wake(warp, group);
            }
        }
        bits(self.used_barriers).for_each(|barrier| self.complete_barrier(barrier, warp));
        self.converge(warp, true);
    }

    #[inline]
    pub fn arrive(&mut self, thread: u16, arrival: Arrival) {
        let ((warp, lane), barrier) = (self.place(thread), usize::from(arrival.barrier));
        self.used_barriers |= 1 << barrier;
        self.barriers[barrier].arrive(warp, 1 << lane, arrival, 1 << self.shift);
        if arrival.passes {
            self.ready.push_front(thread);
        } else {
            self.warps[warp].at_barrier |= 1 << lane;
        }
        self.complete_barrier(barrier, warp);
        self.converge(warp, true);
    }

    #[inline]
    pub fn exchange(&mut self, thread: u16, exchange: Exchange) {
        let (index, lane) = self.place(thread);
        let warp = &mut self.warps[index];
        warp.exchanges[lane] = exchange;
        if exchange.mask == 0 {
            warp.converging |= 1 << lane;
        } else {
            warp.masked |= 1 << lane;
            let group = warp.complete_masked(lane);
            self.wake(index, group);
        }
        self.converge(index, true);
    }

    /// Unless `patient`, lanes that wait for this one to converge with them give up.
    #[inline]
    pub fn poll(&mut self, thread: u16, patient: bool) {
        let (warp, lane) = self.place(thread);
        self.warps[warp].polling |= 1 << lane;
        self.polling.push_back(thread);
        self.converge(warp, patient);
    }

    #[inline]
    fn converge(&mut self, warp: usize, patient: bool) {
        let group = self.warps[warp].complete_converging(patient);
        self.wake(warp, group);
    }

    #[inline]
    fn wake(&mut self, warp: usize, lanes: u64) {
        bits(lanes).for_each(|lane| self.ready.push_back((warp << self.shift | lane) as u16));
    }

    #[inline]
    fn complete_barrier(&mut self, barrier: usize, warp: usize) {
        let barrier = &mut self.barriers[barrier];
        if barrier.is_complete(warp, self.warps[warp].live, self.live_warps) {
            barrier.release(|warp, lanes, tally| {
                self.warps[warp].at_barrier &= !lanes;
                for lane in bits(lanes) {
                    self.warps[warp].results[lane] = tally;
                    self.ready.push_back((warp << self.shift | lane) as u16);
                }
            });
        }
    }

    #[inline]
    pub fn next(&mut self) -> Step {
        if self.random.is_none()
            && let Some(thread) = self.ready.pop_front()
        {
            return Step::Resume(thread);
        }
        let (ready, unstarted) = (self.ready.len(), self.unstarted().len());
        let candidates = ready + unstarted + self.polling.len();
        if candidates == 0 {
            return if self.live_warps == 0 { Step::Done } else { Step::Deadlock };
        }
        let choice = self.random.as_mut().map_or(0, |random| random.usize(..candidates));
        let thread = if choice < ready {
            self.ready.swap_remove_front(choice)
        } else if choice < ready + unstarted {
            return Step::Start;
        } else {
            self.polling.swap_remove_front(choice - ready - unstarted)
        };
        let thread = thread.expect("the choice is below the number of candidates");
        let (warp, lane) = self.place(thread);
        self.warps[warp].polling &= !(1 << lane);
        Step::Resume(thread)
    }

    /// Each thread of a deadlock, and what it waits for.
    pub fn waiters(&self) -> Vec<(u16, String)> {
        let describe = |thread: u16| {
            let (index, lane) = self.place(thread);
            let warp = &self.warps[index];
            if warp.masked >> lane & 1 == 1 {
                let mask = warp.exchanges[lane].mask;
                return Some((thread, format!("in a warp operation with mask {mask:#x}")));
            }
            let number = self.barriers.iter().position(|it| it.waiting[index] >> lane & 1 == 1)?;
            Some(match self.barriers[number].wanted_warps << self.shift {
                0 => (thread, format!("at barrier {number}")),
                threads => (thread, format!("at barrier {number} for {threads} threads")),
            })
        };
        (0..self.order.len() as u16).filter_map(describe).collect()
    }
}
