//! Which parts of a heap are in use: one bit for each granule.
//!
//! A thread claims bits with one atomic operation a word, and gives them back if another was
//! quicker. Nobody ever waits, so the lanes of a lock-step wave can all allocate at once.

use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use ferry_abi::extension::HEAP_BYTES_PER_WORD;

const BITS: usize = u64::BITS as usize;

pub const GRANULE_BYTES: usize = HEAP_BYTES_PER_WORD / BITS;

#[derive(Clone, Copy)]
pub struct Bitmap<'a>(pub &'a [AtomicU64]);

impl Bitmap<'_> {
    /// Claims `count` granules in a row, at least 1, and returns the first. Threads with different
    /// `seed`s start their search at different places.
    pub fn allocate(self, count: usize, seed: u32) -> Option<usize> {
        if count <= BITS { self.within_word(count, seed) } else { self.across_words(count) }
    }

    pub fn release(self, granules: Range<usize>) {
        for (word, mask) in self.masks(granules) {
            word.fetch_and(!mask, Relaxed);
        }
    }

    /// Small blocks start in the lowest eighth, so that they leave the rest whole for large ones.
    fn within_word(self, count: usize, seed: u32) -> Option<usize> {
        let words = self.0.len();
        let start = (seed.wrapping_mul(0x9e37_79b9) as usize * (words / 8)) >> 32;
        for step in start..start + words {
            let index = if step < words { step } else { step - words };
            while let Some(bit) = first_run(!self.0.get(index)?.load(Relaxed), count) {
                let first = index * BITS + bit;
                if self.claim(first..first + count) {
                    return Some(first);
                }
            }
        }
        None
    }

    /// Large blocks come from the top. The first pass steps by whole blocks, so that threads which
    /// want the same size never spoil each other's claims; the second tries every word.
    fn across_words(self, count: usize) -> Option<usize> {
        let needed = count.div_ceil(BITS);
        for step in [needed, 1] {
            let mut candidate = self.0.len().checked_sub(needed);
            while let Some(word) = candidate {
                let granules = word * BITS..word * BITS + count;
                let mut masks = self.masks(granules.clone());
                if masks.all(|(word, mask)| word.load(Relaxed) & mask == 0) && self.claim(granules)
                {
                    return Some(word * BITS);
                }
                candidate = word.checked_sub(step);
            }
        }
        None
    }

    fn claim(self, granules: Range<usize>) -> bool {
        let mut claimed = granules.start;
        for (word, mask) in self.masks(granules.clone()) {
            let taken = word.fetch_or(mask, Relaxed) & mask;
            if taken != 0 {
                word.fetch_and(!mask | taken, Relaxed);
                self.release(granules.start..claimed);
                return false;
            }
            claimed += mask.count_ones() as usize;
        }
        true
    }

    /// Each word that `granules` touch, with their bits in it.
    fn masks(&self, granules: Range<usize>) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let Range { mut start, end } = granules;
        core::iter::from_fn(move || {
            let word = self.0.get(start / BITS).filter(|_| start < end)?;
            let (bit, count) = (start % BITS, (end - start).min(BITS - start % BITS));
            start += count;
            Some((word, u64::MAX >> (BITS - count) << bit))
        })
    }
}

/// Where the lowest run of `count` set bits begins.
fn first_run(mut bits: u64, count: usize) -> Option<usize> {
    let mut length = 1;
    while length < count {
        let more = length.min(count - length);
        bits &= bits >> more;
        length += more;
    }
    (bits != 0).then(|| bits.trailing_zeros() as usize)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::portable::seeded;

    const WORDS: usize = 24;

    fn words() -> Vec<AtomicU64> {
        (0..WORDS).map(|_| AtomicU64::new(0)).collect()
    }

    fn is_empty(words: &[AtomicU64]) -> bool {
        words.iter().all(|word| word.load(Relaxed) == 0)
    }

    /// Whether `count` granules are free at a place that the allocator considers.
    fn has_room(used: &[bool], count: usize) -> bool {
        let may_start = |at: usize| at.is_multiple_of(BITS) || at % BITS + count <= BITS;
        used.windows(count).enumerate().any(|(at, run)| may_start(at) && !run.contains(&true))
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn blocks_never_overlap_and_room_is_always_found(
            requests in prop::collection::vec((prop_oneof![1..=64usize, 1..400usize], any::<u32>()), 60)
        ) {
            let words = words();
            let (heap, mut used, mut live) = (Bitmap(&words), vec![false; WORDS * BITS], Vec::new());
            for (count, seed) in requests {
                match heap.allocate(count, seed) {
                    Some(first) => {
                        prop_assert!(!used[first..first + count].contains(&true));
                        used[first..first + count].fill(true);
                        live.push(first..first + count);
                    }
                    None => prop_assert!(!has_room(&used, count)),
                }
                if seed % 3 == 0 && !live.is_empty() {
                    let block = live.swap_remove(seed as usize % live.len());
                    used[block.clone()].fill(false);
                    heap.release(block);
                }
            }
            live.into_iter().for_each(|block| heap.release(block));
            prop_assert!(is_empty(&words));
        }
    }

    #[test]
    fn a_claim_that_loses_a_race_gives_everything_back() {
        let words = words();
        assert!(Bitmap(&words).claim(130..131));
        assert!(!Bitmap(&words).claim(0..200));
        Bitmap(&words).release(130..131);
        assert!(is_empty(&words));
    }

    #[test]
    fn requests_beyond_the_heap_fail_at_once() {
        let words = words();
        assert_eq!(Bitmap(&words).allocate(usize::MAX / GRANULE_BYTES, 0), None);
        assert_eq!(Bitmap(&[]).allocate(1, 7), None);
        assert_eq!(Bitmap(&words).allocate(WORDS * BITS, 0), Some(0));
    }
}
