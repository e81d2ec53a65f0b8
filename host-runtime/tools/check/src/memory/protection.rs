//! Keeps the host out of the device memory whose address it has, as a card would.
//!
//! Such a block is closed whenever the runtime is idle. It is opened for the operations that name it, and
//! at the first fault of any other. This has a lock of its own, as the checker may fault while it holds its.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::Range;
use std::sync::Mutex;

use ferry_os::lock;

use super::pages;

#[derive(Default)]
struct Protected {
    /// By their starts: the ends of their pages, whether they are open, and what is allowed when they are not.
    blocks: BTreeMap<usize, (usize, bool, c_int)>,
    opened: Vec<usize>,
}

static PROTECTED: Mutex<Protected> =
    Mutex::new(Protected { blocks: BTreeMap::new(), opened: Vec::new() });

const OPEN: c_int = libc::PROT_READ | libc::PROT_WRITE;

fn allow(pages: Range<usize>, access: c_int) {
    // SAFETY: the pages are the arena's, and a fault opens them again.
    unsafe { libc::mprotect(pages.start as *mut _, pages.len(), access) };
}

/// Protects `extent`, which has pages to itself, from the next [`close_all`] on.
pub fn add(extent: &Range<usize>, may_be_read: bool) {
    let (pages, protected) = (pages::around(extent), &mut *lock(&PROTECTED));
    protected.blocks.entry(pages.start).or_insert_with(|| {
        protected.opened.push(pages.start);
        (pages.end, true, if may_be_read { libc::PROT_READ } else { libc::PROT_NONE })
    });
    ferry_plugin_vgpu::events::catch_faults();
}

/// Ends the protection of all that lies in `slot`.
pub fn remove(slot: &Range<usize>) {
    for (start, (end, ..)) in lock(&PROTECTED).blocks.extract_if(slot.clone(), |_, _| true) {
        allow(start..end, OPEN);
    }
}

/// Opens the block at `address`, and tells whether that is a protected one.
pub fn open(address: usize) -> bool {
    let protected = &mut *lock(&PROTECTED);
    let found = protected.blocks.range_mut(..=address).next_back();
    let Some((&start, (end, is_open, _))) = found.filter(|(_, it)| address < it.0) else {
        return false;
    };
    if !std::mem::replace(is_open, true) {
        allow(start..*end, OPEN);
        protected.opened.push(start);
    }
    true
}

pub fn close_all() {
    let protected = &mut *lock(&PROTECTED);
    for start in protected.opened.drain(..) {
        if let Some((end, is_open, access)) = protected.blocks.get_mut(&start) {
            allow(start..*end, *access);
            *is_open = false;
        }
    }
}
