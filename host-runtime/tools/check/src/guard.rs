//! What instrumented code tells the checker: where an access is, and what was wrong with a value.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// The check of one access in an image's code. The image holds it as a variable.
#[derive(Default)]
#[repr(C)]
pub struct Guard {
    /// All ones once stores may take the fast path. Compiled code reads it.
    armed: AtomicU8,
    samples: AtomicU8,
    pub alignment: u16,
    /// The size of the elements that the address steps through, or zero.
    pub stride: u32,
    /// The size of the variable that the address is derived from, where that is all there is to
    /// check. Otherwise zero.
    pub extent: u64,
    /// Where optimised code uses a stored value again: a line, [`Guard::SOMEWHERE`], or zero.
    pub reused_at: u32,
    /// Whether it loads a vector, whose lanes are values or padding, never unused members.
    pub is_vector: bool,
    /// Whether it is a `memset` or `memcpy`, which is left out if the checker gives another address.
    pub is_span: bool,
}

impl Guard {
    pub const SOMEWHERE: u32 = u32::MAX;

    /// Stores of each site, in each launch, that are traced to the memory which they write.
    const SAMPLES: u8 = 4;

    /// Its first contents.
    pub fn words(&self) -> [u64; 3] {
        let first = u64::from(self.alignment) << 16 | u64::from(self.stride) << 32;
        let flags = u64::from(self.is_vector) | u64::from(self.is_span) << 8;
        [first, self.extent, u64::from(self.reused_at) | flags << 32]
    }

    /// Tells it from every other site.
    pub fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub fn is_armed(&self) -> bool {
        self.armed.load(Relaxed) != 0
    }

    /// Counts a traced store, and tells whether it is the launch's first.
    pub fn count_sample(&self) -> bool {
        let earlier = self.samples.fetch_add(1, Relaxed);
        if earlier >= Self::SAMPLES - 1 {
            self.armed.store(u8::MAX, Relaxed);
        }
        earlier == 0
    }

    pub fn disarm(&self) {
        self.armed.store(0, Relaxed);
        self.samples.store(0, Relaxed);
    }
}

/// Who has asked for a block in a kernel.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Allocator {
    Program,
    /// It holds a variable that other threads may reach.
    Compiler,
    /// It holds such a variable, or the runtime's own data.
    Runtime,
}

/// What the race detector is told of an access, beside its record.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct RaceDetails {
    /// As in a [`Guard`].
    pub stride: u32,
    /// Where in a wider load these bytes lie.
    pub offset: u8,
    /// Whether it is a store whose value is passed too.
    pub has_value: bool,
    pub may_be_speculated: bool,
}

impl RaceDetails {
    pub const NONE: Self =
        Self { stride: 0, offset: 0, has_value: false, may_be_speculated: false };

    /// As compiled code passes it.
    pub fn word(self) -> u64 {
        let flags = [self.offset, self.has_value.into(), self.may_be_speculated.into(), 0];
        u64::from(self.stride) | u64::from(u32::from_le_bytes(flags)) << 32
    }
}

/// Travels beside a loaded value: zero for a good one.
///
/// ```text
/// | 1: excusable | 31: number of the candidate, from 1 | 32: which bytes of the load were bad |
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Label(u64);

impl Label {
    pub const NONE: Self = Self(0);

    /// Numbers from here on are those of a core's races, which loads that may be speculated give.
    pub const FIRST_RACE: usize = 1 << 30;

    /// The bit for the byte at `offset` in a load. The last bit stands for all further bytes too.
    pub fn bit(offset: usize) -> u32 {
        1 << offset.min(31)
    }

    /// The bits for a load of `range`, given which of its addresses are bad.
    pub fn bits(range: &Range<usize>, is_bad: impl Fn(usize) -> bool) -> u32 {
        if range.len() > u32::BITS as usize {
            return u32::MAX;
        }
        let bad = range.clone().filter(|&address| is_bad(address));
        bad.fold(0, |all, address| all | Self::bit(address - range.start))
    }

    pub fn new(candidate: usize, bad_bytes: u32, is_excusable: bool) -> Self {
        Self(u64::from(is_excusable) << 63 | (candidate as u64 + 1) << 32 | u64::from(bad_bytes))
    }

    pub fn candidate(self) -> usize {
        ((self.0 << 1 >> 33) as usize).wrapping_sub(1)
    }

    pub fn is_bad(self, offset: usize) -> bool {
        self.0 as u32 & Self::bit(offset) != 0
    }

    /// Whether the value may be copied, as padding may, though not used.
    pub fn is_excusable(self) -> bool {
        self.0 >> 63 == 1
    }
}
