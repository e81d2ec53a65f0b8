//! The driver's `malloc` and `free`, for images that bring none of their own.

use std::alloc::{self, Layout};
use std::collections::HashMap;
use std::sync::Mutex;

use ferry_os::lock;

/// As in CUDA.
const ALIGNMENT: usize = 16;

/// Keeps its books outside the blocks, where a kernel's stray writes do not reach.
pub struct Heap(Mutex<Books>);

struct Books {
    capacity: u64,
    used: u64,
    blocks: HashMap<usize, Layout>,
}

impl Heap {
    pub fn new(bytes: u64) -> Self {
        Self(Mutex::new(Books { capacity: bytes, used: 0, blocks: HashMap::new() }))
    }

    pub fn resize(&self, bytes: u64) {
        lock(&self.0).capacity = bytes;
    }

    pub fn allocate(&self, bytes: usize) -> Option<usize> {
        let layout = Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()?.pad_to_align();
        let mut books = lock(&self.0);
        let used = Some(books.used + layout.size() as u64).filter(|&it| it <= books.capacity)?;
        // SAFETY: the layout is not empty.
        let block = Some(unsafe { alloc::alloc(layout) } as usize).filter(|&it| it != 0)?;
        books.used = used;
        books.blocks.insert(block, layout);
        Some(block)
    }

    /// Tells whether `block` was allocated.
    pub fn release(&self, block: usize) -> bool {
        let mut books = lock(&self.0);
        let Some(layout) = books.blocks.remove(&block) else { return false };
        books.used -= layout.size() as u64;
        // SAFETY: the books held this block with this layout.
        unsafe { alloc::dealloc(block as *mut u8, layout) };
        true
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        for (block, layout) in lock(&self.0).blocks.drain() {
            // SAFETY: as in `release`.
            unsafe { alloc::dealloc(block as *mut u8, layout) };
        }
    }
}
