//! Keeps freed device memory for reuse, because a driver's allocator is slow and often synchronises.
//!
//! Small blocks come in powers of two, cut from slabs that are never returned. Each stream keeps
//! some, so it rarely takes the lock. A bounded number of large blocks wait for a request of just
//! their size, and go back to the driver when it runs out.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use ferry_plugin::{ALLOCATION_ALIGNMENT, Device, DeviceAddr, Error, MemoryKind, Result};

use crate::{Allocation, Purpose, lock};

const SMALLEST_BLOCK: usize = 64;
const CLASSES: usize = 8;
const LARGEST_BLOCK: usize = SMALLEST_BLOCK << (CLASSES - 1);
const SLAB_BYTES: usize = 256 << 10;
/// Blocks that move between a stream and the pool at a time.
const BATCH: usize = 32;
const MAX_SPARE_BLOCKS: usize = 64;
const MAX_SPARE_BYTES: usize = 256 << 20;

pub struct Pool {
    driver: Arc<dyn Device>,
    /// Larger requests go straight to the driver.
    threshold: usize,
    stock: Mutex<Stock>,
}

#[derive(Default)]
struct Stock {
    small: BlockCache,
    /// Oldest first.
    large: VecDeque<(DeviceAddr, usize)>,
    large_bytes: usize,
}

/// Free small blocks, by size class.
#[derive(Default)]
pub struct BlockCache([Vec<DeviceAddr>; CLASSES]);

impl Pool {
    pub fn new(driver: Arc<dyn Device>, threshold: Option<usize>) -> Self {
        Self { driver, threshold: threshold.unwrap_or(MAX_SPARE_BYTES), stock: Mutex::default() }
    }

    #[inline]
    fn keeps(&self, bytes: usize, kind: MemoryKind) -> bool {
        kind == MemoryKind::Device && bytes <= self.threshold
    }

    #[inline]
    pub fn allocate(&self, cache: &mut BlockCache, request: &Allocation) -> Result<DeviceAddr> {
        let Allocation { bytes, kind, .. } = *request;
        if !self.keeps(bytes, kind) {
            return self.ask_driver(bytes, kind);
        }
        let Some(class) = class_of(request) else { return self.allocate_large(bytes) };
        loop {
            match cache.0[class].pop() {
                Some(block) => return Ok(block),
                None => self.refill(&mut cache.0[class], class)?,
            }
        }
    }

    /// # Safety
    /// `block` is a live result of [`Pool::allocate`], and no work uses it.
    #[inline]
    pub unsafe fn free(&self, cache: &mut BlockCache, block: &Allocation) -> Result<()> {
        let Allocation { address, bytes, kind, .. } = *block;
        if !self.keeps(bytes, kind) {
            // SAFETY: such a block came straight from the driver.
            return unsafe { self.driver.free(address, bytes, kind) };
        }
        let Some(class) = class_of(block) else { return self.keep_large(address, bytes) };
        let blocks = &mut cache.0[class];
        blocks.push(address);
        if blocks.len() > 2 * BATCH {
            lock(&self.stock).small.0[class].extend(blocks.drain(..BATCH));
        }
        Ok(())
    }

    #[cold]
    fn refill(&self, blocks: &mut Vec<DeviceAddr>, class: usize) -> Result<()> {
        let mut stock = lock(&self.stock);
        if stock.small.0[class].is_empty() {
            drop(stock);
            let slab = self.ask_driver(SLAB_BYTES, MemoryKind::Device)?;
            let offsets = (0..SLAB_BYTES).step_by(SMALLEST_BLOCK << class).rev();
            stock = lock(&self.stock);
            stock.small.0[class].extend(offsets.map(|offset| slab + offset));
        }
        let spare = &mut stock.small.0[class];
        blocks.extend(spare.drain(spare.len().saturating_sub(BATCH)..));
        Ok(())
    }

    fn allocate_large(&self, bytes: usize) -> Result<DeviceAddr> {
        let mut stock = lock(&self.stock);
        let position = stock.large.iter().rposition(|&(_, size)| size == bytes);
        if let Some((address, _)) = position.and_then(|position| stock.large.remove(position)) {
            stock.large_bytes -= bytes;
            return Ok(address);
        }
        drop(stock);
        self.ask_driver(bytes, MemoryKind::Device)
    }

    fn keep_large(&self, address: DeviceAddr, bytes: usize) -> Result<()> {
        let mut stock = lock(&self.stock);
        stock.large.push_back((address, bytes));
        stock.large_bytes += bytes;
        drop(stock);
        self.trim(MAX_SPARE_BLOCKS, MAX_SPARE_BYTES.max(self.threshold))
    }

    /// Gives the oldest large blocks back to the driver, until no more than this is left.
    fn trim(&self, blocks: usize, bytes: usize) -> Result<()> {
        loop {
            let mut stock = lock(&self.stock);
            let is_too_much = stock.large.len() > blocks || stock.large_bytes > bytes;
            let Some((address, size)) = stock.large.pop_front_if(|_| is_too_much) else {
                return Ok(());
            };
            stock.large_bytes -= size;
            drop(stock);
            // SAFETY: the block came from the driver with this size, and was free.
            unsafe { self.driver.free(address, size, MemoryKind::Device)? };
        }
    }

    fn ask_driver(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        match self.driver.allocate(bytes, kind) {
            Err(Error::OutOfMemory) => {
                self.trim(0, 0).and_then(|()| self.driver.allocate(bytes, kind))
            }
            outcome => outcome,
        }
    }
}

/// A block is aligned to its size, and programs count on the driver's alignment for their own.
#[inline]
fn class_of(&Allocation { bytes, purpose, .. }: &Allocation) -> Option<usize> {
    let least = if purpose == Purpose::Explicit { ALLOCATION_ALIGNMENT } else { SMALLEST_BLOCK };
    (bytes <= LARGEST_BLOCK)
        .then(|| ((bytes.max(least) - 1).ilog2() + 1 - SMALLEST_BLOCK.ilog2()) as usize)
}
