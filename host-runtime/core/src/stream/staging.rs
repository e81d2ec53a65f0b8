//! Host buffers that stand in for the program's memory until a queue is idle.

use std::ptr;

use ferry_plugin::{HostAddr, HostRange};

const CHUNK_BYTES: usize = 16 << 10;

/// The buffers of one stream.
#[derive(Default)]
pub struct Staging {
    /// None ever grows past its capacity, so addresses in them stay valid.
    chunks: Vec<Vec<u8>>,
    /// Staged bytes that belong in the program's memory.
    deliveries: Vec<(HostAddr, HostRange)>,
}

impl Staging {
    /// Zeroed bytes that stay where they are until the stream has waited.
    pub fn reserve(&mut self, bytes: usize) -> &mut [u8] {
        if self.chunks.last().is_none_or(|chunk| chunk.capacity() - chunk.len() < bytes) {
            self.chunks.push(Vec::with_capacity(bytes.max(CHUNK_BYTES)));
        }
        let last = self.chunks.len() - 1;
        let chunk = &mut self.chunks[last];
        let start = chunk.len();
        chunk.resize(start + bytes, 0);
        &mut chunk[start..]
    }

    /// Notes that the bytes at `staged` go to `host` once they have arrived.
    ///
    /// # Safety
    /// `staged` is from [`Staging::reserve`], and `host` is writable until the stream has waited.
    pub unsafe fn deliver_later(&mut self, staged: HostAddr, host: HostRange) {
        self.deliveries.push((staged, host));
    }

    /// Delivers what has `arrived`, and makes the buffers free for reuse.
    ///
    /// # Safety
    /// No work uses the buffers.
    pub(super) unsafe fn finish(&mut self, arrived: bool) {
        for (staged, host) in self.deliveries.drain(..).filter(|_| arrived) {
            // SAFETY: the source is in one of our chunks, and `deliver_later` was promised the rest.
            unsafe {
                ptr::copy_nonoverlapping(staged.as_ptr::<u8>(), host.begin.as_ptr(), host.bytes())
            };
        }
        self.chunks.truncate(1);
        self.chunks.retain(|chunk| chunk.capacity() <= CHUNK_BYTES);
        self.chunks.iter_mut().for_each(Vec::clear);
    }
}
