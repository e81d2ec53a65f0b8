//! Addresses for blocks: far apart, so that a stray access hits nothing, and slow to be used again.
//!
//! ```text
//! | red zone | block | red zone |   a slot, whose size is a power of two
//! ```

use std::collections::VecDeque;
use std::ops::Range;

use ferry_runtime::plugin::ALLOCATION_ALIGNMENT;
use rustc_hash::FxHashMap;

use super::{pages, shadow};

/// The red zone before a block in a tight slot, and the least after it.
const MARGIN_BYTES: usize = 64;
const SMALLEST_ROOMY_BYTES: usize = 4 << 20;
const SLAB_BYTES: usize = 256 << 20;

/// A free slot is used again once this many of its size, or this many bytes, are free.
const ROOMY_QUARANTINE: (usize, usize) = (256, 256 << 30);
const TIGHT_QUARANTINE: (usize, usize) = (16 << 10, 8 << 20);

#[derive(Default)]
pub struct Arena {
    classes: FxHashMap<usize, Class>,
    taken: usize,
}

#[derive(Default)]
struct Class {
    fresh: Range<usize>,
    /// The longest free comes first.
    quarantine: VecDeque<usize>,
}

/// Whether a slot has pages to itself, which can be given back.
pub fn is_roomy(slot: &Range<usize>) -> bool {
    slot.len() >= SMALLEST_ROOMY_BYTES
}

impl Arena {
    /// A slot for `bytes`, and the block's address. A `roomy` one costs at least a page. It is aligned as
    /// a card's allocations are if it `is_explicit`, which CUDA promises.
    pub fn take(
        &mut self,
        bytes: usize,
        roomy: bool,
        is_explicit: bool,
    ) -> Option<(Range<usize>, usize)> {
        let before = if is_explicit { ALLOCATION_ALIGNMENT } else { MARGIN_BYTES };
        let wanted = if roomy {
            bytes.checked_mul(4)?.max(SMALLEST_ROOMY_BYTES)
        } else {
            before + bytes + MARGIN_BYTES
        };
        let size = wanted.checked_next_power_of_two()?;
        let class = self.classes.entry(size).or_default();
        let (most_slots, most_bytes) = if roomy { ROOMY_QUARANTINE } else { TIGHT_QUARANTINE };
        let waiting = class.quarantine.len();
        let is_full = waiting > most_slots || waiting * size > most_bytes;
        let start = match class.quarantine.pop_front_if(|_| is_full) {
            Some(start) => start,
            None => class.carve(size).or_else(|| class.quarantine.pop_front())?,
        };
        // Arrays that all began a page would compete for the same cache sets.
        self.taken += 1;
        let page = ferry_os::page_bytes();
        let middle = (size - bytes) / 2 / page * page + self.taken * 5 % 8 * 256;
        Some((start..start + size, start + if roomy { middle } else { before }))
    }

    pub fn give_back(&mut self, slot: &Range<usize>) {
        if is_roomy(slot) {
            // SAFETY: the slot is part of a slab, and its block is freed.
            unsafe { pages::release(slot) };
            shadow::forget(slot.clone());
        }
        self.classes.entry(slot.len()).or_default().quarantine.push_back(slot.start);
    }
}

impl Class {
    fn carve(&mut self, size: usize) -> Option<usize> {
        if self.fresh.is_empty() {
            let bytes = size.max(SLAB_BYTES);
            let start = pages::reserve(bytes).ok()?;
            // These addresses may once have been a stack's, or the host's.
            shadow::forget(start..start + bytes);
            self.fresh = start..start + bytes;
        }
        self.fresh.start += size;
        Some(self.fresh.start - size)
    }
}
