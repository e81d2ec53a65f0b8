//! Which threads work together here, and how they wait for each other.
//!
//! The threads of a parallel region are the first of the block, in any number.

use core::sync::atomic::Ordering::Relaxed;

use super::mode::Mode;
use super::nesting;
use super::storage::shared;
use crate::arch::{self, MAX_THREADS};
use crate::portable::schedule::Member;

shared! {
    static WIDTH: Width;
    /// Gains `MAX_THREADS` each time that a team passes its barrier.
    static ARRIVALS: u32;
}

/// How many threads share the work of the outermost region, or of the code outside any.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Width(u32);

impl Width {
    /// The whole block, as a constant so that the optimiser can follow it.
    pub const BLOCK: Self = Self(0);
    pub const ONE: Self = Self(1);

    pub fn exactly(threads: u32) -> Self {
        Self(threads)
    }

    /// The width outside any region. An SPMD kernel only shares out loops and reduces there, so it
    /// can keep one width throughout.
    pub fn sequential(mode: Mode) -> Self {
        if mode == Mode::Spmd { Self::BLOCK } else { Self::ONE }
    }

    pub fn outermost() -> Self {
        WIDTH.get()
    }

    /// The width of the innermost region, which is 1 if it is nested.
    pub fn current() -> Self {
        if nesting::is_inside(2) { Self::ONE } else { Self::outermost() }
    }

    /// Makes this the outermost width. No thread may be reading it, or be at the team's barrier.
    pub fn install(self) {
        WIDTH.set(self);
        if self.0 > 1 {
            ARRIVALS.set(0);
        }
    }

    /// As `install`, by a main thread for its workers.
    pub fn publish(self) {
        WIDTH.publish(self);
        ARRIVALS.publish(0);
    }

    pub fn threads(self) -> u32 {
        if self == Self::BLOCK { arch::block_size() } else { self.0 }
    }

    pub fn includes_me(self) -> bool {
        self == Self::BLOCK || arch::thread() < self.0
    }

    /// This thread's place in a team of this width.
    pub fn member(self) -> Member {
        Member { rank: if self == Self::ONE { 0 } else { arch::thread() }, size: self.threads() }
    }

    /// The lanes of this thread's warp that are in the team.
    pub fn lanes(self) -> u64 {
        let left = self.0.wrapping_sub(arch::thread() & !(arch::warp_size() - 1));
        if self == Self::BLOCK || left >= u64::BITS { u64::MAX } else { (1 << left) - 1 }
    }

    /// Waits for the whole team, and orders its memory accesses.
    #[inline(always)]
    pub fn barrier(self) {
        if self == Self::BLOCK {
            arch::aligned_barrier();
        } else if self != Self::ONE && !arch::try_partial_barrier(self.0) {
            counting_barrier(self.0);
        }
    }
}

pub fn start(mode: Mode) {
    WIDTH.set(Width::sequential(mode));
}

/// The arrivals add up to one period exactly. No lane has to act for the others after they have
/// begun to wait, which a lock-step wave could not do.
fn counting_barrier(threads: u32) {
    const PERIOD: u32 = ferry_abi::extension::marks::BARRIER_PERIOD;
    const { assert!(PERIOD as usize >= MAX_THREADS) };
    let weight = if arch::thread() == 0 { PERIOD - (threads - 1) } else { 1 };
    arch::fence_block();
    let period = arch::arrive(ARRIVALS.atomic(), weight) / PERIOD;
    while ARRIVALS.atomic().load(Relaxed) / PERIOD == period {
        arch::pause();
    }
    arch::fence_block();
}
