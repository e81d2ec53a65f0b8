//! One of a team's barriers. As in hardware it counts warps, and lanes that have ended are no loss.

use super::warp::bits;
use crate::card::MAX_THREADS;

/// Barriers of one team. AMDGPU code uses only the first.
pub const BARRIERS: usize = 16;
pub const MAX_WARPS: usize = MAX_THREADS as usize / 32;

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub barrier: u8,
    /// Threads that make it complete; zero for all.
    pub threads: u32,
    /// Whether the thread goes on at once.
    pub passes: bool,
    /// How many of those that arrive have a true predicate.
    pub votes: u8,
}

/// Threads that wait for each other, as subscribers are told of them.
#[derive(Clone, Default)]
pub struct Group {
    /// By warp.
    pub lanes: [u64; MAX_WARPS],
    pub wanted: Option<u32>,
    pub is_barrier: bool,
    pub is_complete: bool,
}

#[derive(Clone, Default)]
pub struct Barrier {
    arrived: [u64; MAX_WARPS],
    /// Those of them that wait.
    pub waiting: [u64; MAX_WARPS],
    /// The warps whose live lanes have all arrived.
    full_warps: u64,
    /// Warps that make it complete; zero for all.
    pub wanted_warps: u32,
    /// Arrivals in the high half, and those with a true predicate in the low half.
    tally: u64,
}

impl Barrier {
    #[inline(always)]
    pub fn arrive(&mut self, warp: usize, lanes: u64, arrival: Arrival, warp_size: u32) {
        self.arrived[warp] |= lanes;
        self.waiting[warp] |= if arrival.passes { 0 } else { lanes };
        self.wanted_warps = arrival.threads.div_ceil(warp_size);
        self.tally += u64::from(lanes.count_ones()) << 32 | u64::from(arrival.votes);
    }

    /// Whether some of the `live_lanes` of `warp` have yet to arrive.
    #[inline(always)]
    pub fn awaits(&self, warp: usize, live_lanes: u64) -> bool {
        live_lanes & !self.arrived[warp] != 0
    }

    /// Takes note of a change in `warp`, and tells whether the barrier is now complete.
    pub fn is_complete(&mut self, warp: usize, live_lanes: u64, live_warps: u64) -> bool {
        if self.arrived[warp] != 0 && !self.awaits(warp, live_lanes) {
            self.full_warps |= 1 << warp;
        }
        let enough = self.wanted_warps != 0 && self.full_warps.count_ones() >= self.wanted_warps;
        self.full_warps != 0 && (enough || live_warps & !self.full_warps == 0)
    }

    /// Those that are released next, or else all that have arrived.
    pub fn group(&self, warp_size: u32, is_complete: bool) -> Group {
        let is_in = |warp: usize| !is_complete || self.full_warps >> warp & 1 == 1;
        Group {
            lanes: std::array::from_fn(|warp| if is_in(warp) { self.arrived[warp] } else { 0 }),
            wanted: Some(self.wanted_warps * warp_size).filter(|&it| it != 0),
            is_barrier: true,
            is_complete,
        }
    }

    /// Starts the next round. Calls `wake` with each full warp, its waiting lanes and the tally.
    pub fn release(&mut self, mut wake: impl FnMut(usize, u64, u64)) {
        for warp in bits(self.full_warps) {
            wake(warp, self.waiting[warp], self.tally);
            (self.arrived[warp], self.waiting[warp]) = (0, 0);
        }
        (self.full_warps, self.tally) = (0, 0);
    }
}
