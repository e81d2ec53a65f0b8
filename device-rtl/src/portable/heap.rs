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
