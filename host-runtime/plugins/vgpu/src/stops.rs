//! How the threads of a split kernel tell the scheduler what they wait for.
//!
//! Such a thread has no stack of its own. Where it would wait, it notes a [`Stop`], and the entry point
//! goes on with the next thread. A later call of the entry point resumes it from there.

use crate::card::MAX_THREADS;

/// What a thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// Nothing, but others should have a turn.
    Turn,
    Poll,
    End,
    Barrier,
    /// A barrier that the thread does not wait at.
    Arrival,
    /// A barrier with a predicate and a result.
    Vote,
    /// A barrier that the device runtime counts itself.
    Counted,
    Masked,
    Converge,
}

impl Kind {
    /// Whether subscribers hear of it as a meeting.
    pub fn is_meeting(self) -> bool {
        !matches!(self, Self::Turn | Self::Poll | Self::End)
    }
}

/// One word, so that threads with the same stop are quickly found. All zeros starts a thread.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))]
pub struct Stop {
    /// Where the thread goes on. One less makes it call `services::LOCATE` from there instead.
    pub place: u16,
    pub kind: Kind,
    /// The number of a barrier, or a warp's `Operation`.
    pub detail: u8,
    /// The threads of a barrier, the weight of a counted arrival, the mask of a warp operation, or else the
    /// number of loops around it.
    pub wanted: u32,
}

impl Stop {
    pub const START: Self = Self { place: 0, kind: Kind::Turn, detail: 0, wanted: 0 };

    #[inline(always)]
    pub fn word(self) -> u64 {
        // SAFETY: it has no padding.
        unsafe { std::mem::transmute(self) }
    }
}

/// The extra line keeps the arrays in different sets of the cache.
pub const ROWS: usize = MAX_THREADS as usize + 64;

/// How deep the loops around a stop may nest.
pub const MOST_LOOPS: usize = 12;

/// Each array is by thread. The kernel's own arrays, of what lives across a stop, follow it.
#[repr(C, align(64))]
pub struct Contexts {
    pub stops: [Stop; ROWS],
    /// What a thread brings to a warp operation or a vote, and what it gets.
    pub values: [u64; ROWS],
    pub results: [u64; ROWS],
    /// The keys of the `Position`s of the loops that it is in, from the outermost, if the kernel tracks those.
    pub loops: [[u64; ROWS]; MOST_LOOPS],
    /// The `Registers::meeting_site` of its latest meeting, if subscribers hear of those.
    pub sites: [u32; ROWS],
    /// The other lane of its warp operation.
    pub operands: [u8; ROWS],
}
