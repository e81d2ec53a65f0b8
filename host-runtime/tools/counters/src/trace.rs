//! The segments that one thread has run, and that its warp has yet to replay.

use crate::segments::SegmentId;

/// A thread with more than this gives way at its next loop, so that the traces of a team stay in the cache.
pub const TURN_WORDS: usize = 384;
/// With more than this, its warp goes on without the lanes that it has waited for.
pub const MOST_WORDS: usize = 1 << 16;

/// Each record is a segment's number, and a word for each of its operands. Compiled code writes them.
#[repr(C)]
#[derive(Default)]
pub struct Trace {
    /// The address and length of `words`.
    pub start: usize,
    pub capacity: usize,
    pub written: usize,
    read: usize,
    words: Vec<u64>,
}

impl Trace {
    /// The segment of the first record that is not replayed yet.
    #[inline]
    pub fn next(&self) -> Option<SegmentId> {
        (self.read < self.written).then(|| SegmentId(self.words[self.read] as u32))
    }

    /// An operand of that record.
    #[inline]
    pub fn operand(&self, index: usize) -> u64 {
        self.words[self.read + 1 + index]
    }

    /// Passes over that record.
    #[inline]
    pub fn skip(&mut self, operands: usize) {
        self.read += 1 + operands;
    }

    /// Drops what has been replayed.
    pub fn compact(&mut self) {
        if self.read > 0 {
            self.words.copy_within(self.read..self.written, 0);
            (self.written, self.read) = (self.written - self.read, 0);
            self.expose();
        }
    }

    pub fn clear(&mut self) {
        (self.written, self.read) = (0, 0);
    }

    pub fn grow(&mut self, words: usize) {
        // Not a power of two, or the traces of a warp would all fall into the same sets of the cache.
        self.words.resize(2 * words + 8, 0);
        self.expose();
    }

    fn expose(&mut self) {
        (self.start, self.capacity) =
            (self.words.as_mut_ptr().expose_provenance(), self.words.len());
    }

    #[cfg(test)]
    pub fn of(words: &[u64]) -> Self {
        Self { written: words.len(), words: words.to_vec(), ..Self::default() }
    }
}
