//! A ring of 64-bit words in pinned host memory, which many device threads write and the host reads.
//!
//! ```text
//! ring:    Header | capacity words
//! record:  stamp | kind and length | length words of fields
//! ```
//!
//! Positions count words and never wrap. A writer claims its span by adding to `reserved`, so it
//! never retries or waits; a span that does not fit is left as a hole. The stamp is written last,
//! so a thread that is killed halfway leaves a hole too. No word is written by both sides at once,
//! because not every bus makes that atomic.

use core::sync::atomic::AtomicU64;

/// Words of a record before its fields.
pub const PREFIX_WORDS: u64 = 2;

/// Set in the [`Header::dropped`] of the ring for reports once the program's `malloc` has returned
/// null. The JIT adds the code for that, since on NVIDIA GPUs the program calls the driver directly.
pub const NULL_MALLOC: u64 = 1 << 63;

/// The start of a ring.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Header {
    /// Words that writers have claimed.
    pub reserved: AtomicU64,
    /// Words of those that writers have finished with, written or not.
    pub settled: AtomicU64,
    /// Records that did not fit.
    pub dropped: AtomicU64,
    /// The position before which the host needs nothing any more.
    pub consumed: AtomicU64,
    /// Words in the ring; a power of two.
    pub capacity: u64,
    /// Differs from ring to ring, so that what the memory held before never looks like a stamp.
    pub salt: u64,
}

impl Header {
    /// The word that marks a complete record at `position`.
    pub fn stamp(&self, position: u64) -> u64 {
        position ^ self.salt
    }

    /// The index of the word at `position`.
    pub fn index(&self, position: u64) -> usize {
        (position & (self.capacity - 1)) as usize
    }
}

const _: () = assert!(size_of::<Header>() == 48);
