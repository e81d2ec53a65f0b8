//! Notices a team that only polls. It counts turns, not time, so a busy machine changes nothing.

use std::ops::Range;
use std::sync::Arc;
use std::{mem, thread};

use super::job::{Job, Relief, Vote};
use super::pool;
use crate::card::Vendor;

/// Turns of polling, with no thread ending, after which a team may be waiting for another.
const STALL_TURNS: u64 = 1 << 14;
/// The same under a seed, where turns are short, and a second core would end reproducibility.
const SEEDED_STALL_TURNS: u64 = 1 << 22;
/// Turns of nothing but polling after which lanes stop waiting to converge with one that polls.
/// NVIDIA's lanes never have to. AMD's must, unless nothing else can happen any more.
const NVIDIA_CONVERGENCE_TURNS: u64 = 1 << 8;
const AMD_CONVERGENCE_TURNS: u64 = 1 << 22;

#[derive(Default)]
pub struct Stall {
    turns_since_exit: u64,
    turns_since_meeting: u64,
    /// Set once the job has heard of this stall.
    vote: Option<Vote>,
    /// Whether every other core was stalled too, when last asked.
    hopeless: bool,
}

impl Stall {
    /// A thread has ended.
    #[inline]
    pub fn end(&mut self, job: &Job) {
        if mem::take(self).vote.is_some() {
            job.end_stall();
        }
    }

    /// A thread has come to a barrier or a warp operation.
    #[inline]
    pub fn note_meeting(&mut self) {
        self.turns_since_meeting = 0;
    }

    /// Tells whether lanes should still wait for one that polls. A stalled core gives up `turns`.
    pub fn note_poll(&mut self, job: &Arc<Job>, turns: &mut Range<u64>) -> bool {
        self.turns_since_exit += 1;
        self.turns_since_meeting += 1;
        let is_seeded = job.kernel.machine.settings.seed.is_some();
        let limit = if is_seeded { SEEDED_STALL_TURNS } else { STALL_TURNS };
        if self.turns_since_exit.is_multiple_of(limit) {
            self.ask_for_relief(job, mem::take(turns));
        }
        match job.kernel.library.manifest.card.vendor {
            Vendor::Nvidia => self.turns_since_meeting < NVIDIA_CONVERGENCE_TURNS,
            Vendor::Amd => self.turns_since_meeting < AMD_CONVERGENCE_TURNS || !self.hopeless,
        }
    }

    #[cold]
    fn ask_for_relief(&mut self, job: &Arc<Job>, turns: Range<u64>) {
        let relief = job.relieve(turns, &mut self.vote);
        if let Relief::MoreTeams(count) = relief {
            (0..count).for_each(|_| pool::reinforce(job));
        }
        self.hopeless = relief == Relief::None;
        thread::yield_now();
    }
}
