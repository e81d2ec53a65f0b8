//! The many small mappings of a jagged array, which a launch can pass without a look at their blocks.

use std::hash::BuildHasher;
use std::ops::Range;
use std::slice;

use rustc_hash::FxBuildHasher;

use super::pages::Readable;
use super::{Block, Storage};

const MOST_BYTES: usize = 4 << 10;

/// A mapping whose block has not changed since a launch last looked at it.
#[derive(Clone, Copy)]
pub struct Row {
    pub host: usize,
    device: usize,
    bytes: u32,
    /// Of what the host had then, if a change of that matters.
    hash: Option<u64>,
}

impl Row {
    /// `None` if a launch has more to do for `block` than to look for the host's changes.
    pub fn of(block: &Block) -> Option<Self> {
        let [mirror] = &block.mirrors[..] else { return None };
        let (extent, is_idle) = (mirror.extent(), block.running_kernels == 0);
        let is_plain = block.subject.storage == Storage::Mapped
            && !(block.is_exposed || mirror.is_transient)
            && mirror.attachments.is_empty();
        (is_idle && is_plain && extent.len() <= MOST_BYTES).then(|| Self {
            host: mirror.host.begin.0,
            device: extent.start,
            bytes: extent.len() as u32,
            hash: mirror.seen(&extent).map(|it| FxBuildHasher.hash_one(it)),
        })
    }

    pub fn extent(&self) -> Range<usize> {
        self.device..self.device + self.bytes as usize
    }

    /// Whether the host still has what it had.
    pub fn is_unchanged(&self, readable: &mut Readable) -> bool {
        let host = self.host..self.host + self.bytes as usize;
        // SAFETY: it is only called once the bytes are known to be readable.
        let bytes = || unsafe { slice::from_raw_parts(host.start as *const u8, host.len()) };
        self.hash.is_none_or(|it| readable.has(&host) && FxBuildHasher.hash_one(bytes()) == it)
    }
}
