//! Whose turn it is in one team.
//!
//! This module knows nothing of stacks or compiled code. Threads that can go on come first, from the
//! lowest, then those that have not started, then those that poll. With a seed, any of them may.

use std::collections::VecDeque;

use fastrand::Rng;
use ferry_abi::extension::marks::BARRIER_PERIOD;

use super::barrier::{Arrival, BARRIERS, Barrier, Group, MAX_WARPS};
use super::warp::{Exchange, Warp, bits};
use crate::registers::ThreadId;

/// Polls or iterations before a thread gives way: enough to pay for the switch, and few enough that
/// the lines it has touched are still in the cache.
pub const TURN_LENGTH: i32 = 32;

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
    /// The threads at the device runtime's counted barrier, and the sum of their weights.
    counted: (Group, u32),
    /// If there are subscribers, the meetings that they have yet to be told of.
    pub meetings: Option<Vec<Group>>,
    /// The warps that have ready lanes.
    ready_warps: u64,
    polling: VecDeque<u16>,
    random: Option<Rng>,
    /// It is the same for all threads, and under a seed they still poll in rounds. Otherwise the lanes of a
    /// wave would drift apart as they spin, and each would have to wait ever longer for the last.
    turn_length: i32,
    /// Under a seed, how many at the front of `polling` have yet to run in this round.
    left_in_round: usize,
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
        (self.turn_length, self.left_in_round) = (self.first_turn_length(), 0);
        if let Some(random) = &mut self.random {
            self.order.sort_unstable_by_key(|thread| thread.index);
            random.shuffle(&mut self.order);
        }
    }

    #[inline]
    pub fn unstarted(&self) -> &[ThreadId] {
        &self.order[self.started..]
    }

    #[inline]
    pub fn turn_length(&self) -> i32 {
        self.turn_length
    }

    /// The length of a thread's first turn.
    #[inline]
    pub fn first_turn_length(&mut self) -> i32 {
        self.random.as_mut().map_or(TURN_LENGTH, |random| random.i32(0..3))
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

    /// Makes every thread ready at once, and returns them.
    pub fn start_all(&mut self) -> &[ThreadId] {
        self.prepare_to_wait();
        self.started = self.order.len();
        bits(self.live_warps).for_each(|warp| self.wake(warp, self.warps[warp].live));
        &self.order
    }

    /// Takes the threads that should run next, by warp, and returns the warps that have any. Those
    /// that poll come only if no other can go on, or if the others `are_looping` and may wait for them.
    #[inline]
    pub fn take_ready(&mut self, lanes: &mut [u64; MAX_WARPS], are_looping: bool) -> u64 {
        if self.ready_warps == 0 || are_looping {
            while let Some(thread) = self.polling.pop_front() {
                let (warp, lane) = self.place(thread);
                self.warps[warp].polling &= !(1 << lane);
                self.wake(warp, 1 << lane);
            }
        }
        bits(self.ready_warps).for_each(|it| lanes[it] = std::mem::take(&mut self.warps[it].ready));
        std::mem::take(&mut self.ready_warps)
    }

    /// The lanes of `warp` that have not ended.
    #[inline]
    pub fn live_lanes(&self, warp: usize) -> u64 {
        self.warps[warp].live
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
        (self.used_barriers, self.counted) = Default::default();
        self.ready_warps = 0;
        self.polling.clear();
    }

    /// The warp and lane of a thread.
    #[inline]
    fn place(&self, thread: u16) -> (usize, usize) {
        (usize::from(thread) >> self.shift, usize::from(thread) & ((1 << self.shift) - 1) & 63)
    }

    /// What the latest barrier of `thread` gave.
    #[inline]
    pub fn tally(&self, thread: u16) -> u64 {
        self.warps[self.place(thread).0].tally
    }

    /// What the latest warp operation of `thread` gave.
    #[inline]
    pub fn result(&self, thread: u16) -> u64 {
        let (warp, lane) = self.place(thread);
        self.warps[warp].results[lane]
    }

    pub fn exit(&mut self, thread: u16) {
        let (warp, lane) = self.place(thread);
        self.exit_lanes(warp, 1 << lane);
    }

    pub fn exit_lanes(&mut self, warp: usize, lanes: u64) {
        self.warps[warp].live &= !lanes;
        if self.warps[warp].live == 0 {
            self.live_warps &= !(1 << warp);
        }
        for lane in bits(self.warps[warp].masked) {
            if self.warps[warp].masked >> lane & 1 == 1 {
                self.complete_masked(warp, lane);
            }
        }
        bits(self.used_barriers).for_each(|barrier| self.complete_barrier(barrier, warp));
        self.converge(warp, true);
    }

    #[inline(always)]
    pub fn arrive(&mut self, thread: u16, arrival: Arrival) {
        let (warp, lane) = self.place(thread);
        self.arrive_lanes(warp, 1 << lane, arrival);
    }

    #[inline(always)]
    pub fn arrive_lanes(&mut self, warp: usize, lanes: u64, arrival: Arrival) {
        let number = usize::from(arrival.barrier);
        self.used_barriers |= 1 << number;
        if arrival.passes {
            self.wake(warp, lanes);
        } else {
            self.warps[warp].at_barrier |= lanes;
        }
        let barrier = &mut self.barriers[number];
        barrier.arrive(warp, lanes, arrival, 1 << self.shift);
        if !barrier.awaits(warp, self.warps[warp].live) {
            self.complete_barrier(number, warp);
        }
        self.converge(warp, true);
    }

    /// The weights of a round add up to one period, and that of thread 0 tells how many threads it is for.
    #[cold]
    pub fn arrive_counted(&mut self, thread: u16, weight: u32) {
        let ((warp, lane), (group, sum)) = (self.place(thread), &mut self.counted);
        self.warps[warp].at_barrier |= 1 << lane;
        group.lanes[warp] |= 1 << lane;
        if thread == 0 || group.wanted.is_none() {
            group.wanted = Some((BARRIER_PERIOD + 1).saturating_sub(weight));
        }
        *sum += weight;
        (group.is_barrier, group.is_complete) = (true, *sum >= BARRIER_PERIOD);
        if group.is_complete {
            let (group, _) = std::mem::take(&mut self.counted);
            for (warp, &lanes) in group.lanes.iter().enumerate().filter(|(_, lanes)| **lanes != 0) {
                self.warps[warp].at_barrier &= !lanes;
                self.wake(warp, lanes);
            }
            self.meetings.iter_mut().for_each(|meetings| meetings.push(group.clone()));
        }
        self.converge(warp, true);
    }

    /// Notes the barriers at which threads are left waiting. Those for the whole team come last.
    pub fn note_deadlock(&mut self) {
        let of_hardware = self.barriers.iter().rev().map(|it| it.group(1 << self.shift, false));
        let groups = std::iter::once(self.counted.0.clone()).chain(of_hardware);
        if let Some(meetings) = &mut self.meetings {
            meetings.extend(groups.filter(|it| it.lanes.iter().any(|&lanes| lanes != 0)));
        }
    }

    /// Lets the `lanes` of a warp operation go on.
    #[inline(always)]
    pub fn end_exchange(&mut self, warp: usize, lanes: u64) {
        self.wake(warp, lanes);
        if let Some(meetings) = self.meetings.as_mut().filter(|_| lanes != 0) {
            meetings.push_mut(Group { is_complete: true, ..Group::default() }).lanes[warp] = lanes;
        }
    }

    #[inline(always)]
    pub fn exchange_masked(&mut self, thread: u16, exchange: Exchange, mask: u64) {
        let (warp, lane) = self.place(thread);
        if self.warps[warp].join_masked(lane, exchange, mask) {
            self.complete_masked(warp, lane);
        }
        self.converge(warp, true);
    }

    /// `path` is where the thread is in the program, innermost step first.
    #[inline(always)]
    pub fn exchange_active(
        &mut self,
        thread: u16,
        exchange: Exchange,
        path: impl Iterator<Item = u64> + Clone,
    ) {
        let (warp, lane) = self.place(thread);
        self.warps[warp].join_active(lane, exchange, path);
        self.converge(warp, true);
    }

    /// Unless `awaits_pollers`, lanes that wait for this one to converge with them give up.
    #[inline(always)]
    pub fn poll(&mut self, thread: u16, awaits_pollers: bool, path: impl Iterator<Item = u64>) {
        let (warp, lane) = self.place(thread);
        self.warps[warp].poll(lane, path);
        self.polling.push_back(thread);
        self.converge(warp, awaits_pollers);
    }

    #[inline(always)]
    fn converge(&mut self, warp: usize, awaits_pollers: bool) {
        if self.warps[warp].can_converge() {
            let group = self.warps[warp].complete_converging(awaits_pollers);
            self.end_exchange(warp, group);
        }
    }

    #[inline(always)]
    pub fn wake(&mut self, warp: usize, lanes: u64) {
        self.warps[warp].ready |= lanes;
        self.ready_warps |= u64::from(lanes != 0) << warp;
    }

    #[inline(never)]
    fn complete_masked(&mut self, warp: usize, lane: usize) {
        let group = self.warps[warp].complete_masked(lane);
        self.end_exchange(warp, group);
    }

    #[inline(never)]
    fn complete_barrier(&mut self, barrier: usize, warp: usize) {
        let barrier = &mut self.barriers[barrier];
        if barrier.is_complete(warp, self.warps[warp].live, self.live_warps) {
            self.meetings.iter_mut().for_each(|it| it.push(barrier.group(1 << self.shift, true)));
            barrier.release(|index, lanes, tally| {
                if lanes != 0 {
                    let warp = &mut self.warps[index];
                    (warp.at_barrier, warp.ready) = (warp.at_barrier & !lanes, warp.ready | lanes);
                    warp.tally = tally;
                    self.ready_warps |= 1 << index;
                }
            });
        }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Step {
        if self.random.is_some() {
            return self.next_at_random();
        }
        if self.ready_warps != 0 {
            let warp = self.ready_warps.trailing_zeros() as usize;
            return self.resume_ready(warp, self.warps[warp].ready.trailing_zeros() as usize);
        }
        if self.started < self.order.len() {
            return Step::Start;
        }
        let thread = self.polling.pop_front();
        self.resume_polling(thread)
    }

    #[cold]
    fn next_at_random(&mut self) -> Step {
        let warps = &self.warps;
        let ready_in = |warp: usize| warps[warp].ready;
        let ready: usize =
            bits(self.ready_warps).map(|it| ready_in(it).count_ones() as usize).sum();
        let not_polling = ready + self.unstarted().len();
        // Pollers get at most half of the turns, or the one that they wait for would hardly move.
        let candidates = not_polling + self.polling.len().min(not_polling);
        let mut pick = |count: usize| self.random.as_mut().map_or(0, |it| it.usize(..count.max(1)));
        let choice = pick(candidates);
        let lanes = |warp| bits(ready_in(warp)).map(move |lane| (warp, lane));
        let chosen = bits(self.ready_warps).flat_map(lanes).nth(choice);
        match chosen {
            Some((warp, lane)) => self.resume_ready(warp, lane),
            None if choice < not_polling => Step::Start,
            None => {
                let left =
                    if self.left_in_round == 0 { self.polling.len() } else { self.left_in_round };
                let thread = self.polling.swap_remove_front(pick(left));
                self.left_in_round = left.saturating_sub(1);
                self.resume_polling(thread)
            }
        }
    }

    #[inline(always)]
    fn resume_ready(&mut self, warp: usize, lane: usize) -> Step {
        let ready = &mut self.warps[warp].ready;
        *ready &= !(1 << lane);
        if *ready == 0 {
            self.ready_warps &= !(1 << warp);
        }
        Step::Resume((warp << self.shift | lane) as u16)
    }

    /// With no `thread`, none at all can go on.
    #[inline(always)]
    fn resume_polling(&mut self, thread: Option<u16>) -> Step {
        let Some(thread) = thread else {
            return if self.live_warps == 0 { Step::Done } else { Step::Deadlock };
        };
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
                let mask = warp.groups[lane];
                return Some((thread, format!("in a warp operation with mask {mask:#x}")));
            }
            if self.counted.0.lanes[index] >> lane & 1 == 1 {
                return Some((thread, "at the barrier of a parallel region".to_owned()));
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
