//! Pinned buffers that stand between pageable memory and the device, so that a copy need not block.

use std::collections::VecDeque;
use std::ptr;
use std::sync::{Arc, Mutex};

use ferry_plugin::{DeviceAddr, HostAddr, MemoryKind, Result};

use crate::{Backend, HostBuffer, Lease, Pool, lock, released};

/// The most that is staged in one piece.
pub(crate) const CHUNK_BYTES: usize = 256 << 10;

/// A queue that holds this many chunks waits for its work before it takes more.
const MAX_CHUNKS: usize = 32;

/// Copy engines are fastest on whole cache lines.
const ALIGNMENT: usize = 64;

/// [`CHUNK_BYTES`] of pinned memory.
struct Chunk<B: Backend> {
    backend: Arc<B>,
    address: DeviceAddr,
}

impl<B: Backend> Drop for Chunk<B> {
    fn drop(&mut self) {
        // SAFETY: a queue waits for its work before it gives its chunks back.
        released(unsafe { self.backend.free(self.address, MemoryKind::Host) });
    }
}

/// The chunks of one device that no queue uses.
pub(crate) struct Chunks<B: Backend> {
    backend: Arc<B>,
    idle: Pool<Chunk<B>>,
}

impl<B: Backend> Chunks<B> {
    pub(crate) fn new(backend: &Arc<B>) -> Self {
        Self { backend: Arc::clone(backend), idle: Pool::default() }
    }

    fn take(&self) -> Result<Lease<Chunk<B>>> {
        self.idle.take(|| {
            let address = self.backend.allocate(CHUNK_BYTES, MemoryKind::Host)?;
            Ok(Chunk { backend: Arc::clone(&self.backend), address })
        })
    }
}

/// The chunks that one queue's unfinished copies use. It fills them in turn.
pub(crate) struct Arena<B: Backend> {
    chunks: Vec<Lease<Chunk<B>>>,
    /// Bytes taken from the last chunk.
    used: usize,
}

impl<B: Backend> Arena<B> {
    pub(crate) fn new() -> Self {
        Self { chunks: Vec::new(), used: 0 }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.chunks.len() >= MAX_CHUNKS
    }

    /// A buffer of `bytes`, at most [`CHUNK_BYTES`], that lasts until [`Arena::clear`].
    pub(crate) fn take(&mut self, spare: &Chunks<B>, bytes: usize) -> Result<HostBuffer> {
        let start = match self.chunks.last() {
            Some(chunk) if self.used + bytes <= CHUNK_BYTES => chunk.address + self.used,
            _ => {
                let chunk = spare.take()?;
                self.used = 0;
                self.chunks.push_mut(chunk).address
            }
        };
        self.used += bytes.next_multiple_of(ALIGNMENT);
        Ok(HostBuffer { address: start.on_host(), pinned_at: Some(start) })
    }

    pub(crate) fn clear(&mut self) {
        self.chunks.clear();
    }
}

/// The second halves of staged copies to the host, which whoever first sees the device finish makes.
#[derive(Default)]
pub(crate) struct Deliveries(Mutex<Backlog>);

#[derive(Default)]
struct Backlog {
    pending: VecDeque<Delivery>,
    next_number: u64,
}

struct Delivery {
    number: u64,
    to: HostAddr,
    from: HostAddr,
    bytes: usize,
}

impl Deliveries {
    /// # Safety
    /// Both ranges stay valid until the delivery has been made or cancelled.
    pub(crate) unsafe fn add(&self, to: HostAddr, from: HostAddr, bytes: usize) {
        let mut backlog = lock(&self.0);
        let number = backlog.next_number;
        backlog.next_number += 1;
        backlog.pending.push_back(Delivery { number, to, from, bytes });
    }

    /// The number that the next delivery will have.
    pub(crate) fn next_number(&self) -> u64 {
        lock(&self.0).next_number
    }

    /// Makes the deliveries numbered below `end`, whose first halves have finished.
    pub(crate) fn make_before(&self, end: u64) {
        let mut backlog = lock(&self.0);
        while let Some(next) = backlog.pending.pop_front_if(|delivery| delivery.number < end) {
            // SAFETY: `add` asks for valid ranges, and a chunk is no memory of the program's.
            unsafe {
                ptr::copy_nonoverlapping(next.from.as_ptr::<u8>(), next.to.as_ptr(), next.bytes);
            }
        }
    }

    pub(crate) fn cancel(&self) {
        lock(&self.0).pending.clear();
    }
}
