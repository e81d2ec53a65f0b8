//! Images as drivers want them.

use std::ops::Deref;
use std::slice;

/// A copy of some bytes that starts at a multiple of 8, and has a NUL after its end.
pub struct AlignedBytes {
    words: Vec<u64>,
    bytes: usize,
}

impl AlignedBytes {
    /// Copies `bytes`.
    pub fn new(bytes: &[u8]) -> Self {
        let (whole, rest) = bytes.as_chunks();
        let mut last = [0; size_of::<u64>()];
        last[..rest.len()].copy_from_slice(rest);
        let words = whole.iter().copied().chain([last]).map(u64::from_ne_bytes).collect();
        Self { words, bytes: bytes.len() }
    }

    /// The first byte. Through this pointer the NUL may be read too.
    pub fn as_ptr(&self) -> *const u8 {
        self.words.as_ptr().cast()
    }
}

impl Deref for AlignedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `new` made words for more than this many bytes.
        unsafe { slice::from_raw_parts(self.as_ptr(), self.bytes) }
    }
}
