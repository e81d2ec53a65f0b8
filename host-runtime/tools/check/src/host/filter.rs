//! Tells instrumented host code which of its accesses to report. `instrument::host` makes that code.
//!
//! ```text
//! if table.flags[address / GRANULE_BYTES & table.mask] != 0 { report }
//! ```

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8};
use std::{ptr, slice};

use crate::memory::shadow;

pub const GRANULE_BYTES: usize = 256;
/// The widest access that the test covers. It looks only at the first byte.
pub const WIDEST_BYTES: usize = 64;
const GRANULES: usize = (1 << 47) / GRANULE_BYTES;

/// A device may hold newer bytes.
pub const STALE: u8 = 1;
/// A `nowait` directive copies them.
pub const DEFERRED: u8 = 2;
/// They are a device's.
pub const DEVICE: u8 = 4;

/// It never changes, so code may keep using an old one.
#[repr(C)]
struct Table {
    flags: &'static AtomicU8,
    mask: usize,
}

/// The table that is in force.
#[repr(transparent)]
pub struct Filter(AtomicPtr<Table>);

static FLAG_OF_NONE: AtomicU8 = AtomicU8::new(0);
static FLAG_OF_ALL: AtomicU8 = AtomicU8::new(u8::MAX);
static NONE: Table = Table { flags: &FLAG_OF_NONE, mask: 0 };
static ALL: Table = Table { flags: &FLAG_OF_ALL, mask: 0 };

/// A flag for each granule of the process, once there has been anything to watch.
static FLAGS: OnceLock<(&[AtomicU8], Table)> = OnceLock::new();

/// What instrumented code reads as a function starts, and after each call.
pub static FILTER: Filter = Filter(AtomicPtr::new(ptr::from_ref(&NONE).cast_mut()));

fn flags_table() -> *mut Table {
    ptr::from_ref(FLAGS.get().map_or(&NONE, |it| &it.1)).cast_mut()
}

/// Has every access reported, or again only the flagged ones.
pub fn watch_all(is_on: bool) {
    FILTER.0.store(if is_on { ptr::from_ref(&ALL).cast_mut() } else { flags_table() }, Release);
}

fn granules(range: &Range<usize>) -> Range<usize> {
    let end = range.end.div_ceil(GRANULE_BYTES).min(GRANULES);
    (range.start / GRANULE_BYTES).min(end)..end
}

pub fn add(range: &Range<usize>, flag: u8) {
    let (flags, _) = FLAGS.get_or_init(|| {
        // SAFETY: the memory is zeroed, that long, and never given back.
        let flags = unsafe {
            slice::from_raw_parts(shadow::reserve(GRANULES) as *const AtomicU8, GRANULES)
        };
        (flags, Table { flags: &flags[0], mask: GRANULES - 1 })
    });
    _ = FILTER.0.compare_exchange(ptr::from_ref(&NONE).cast_mut(), flags_table(), Release, Relaxed);
    let starts = range.start.saturating_sub(WIDEST_BYTES - 1)..range.end;
    for unset in flags[granules(&starts)].iter().filter(|it| it.load(Relaxed) & flag == 0) {
        unset.fetch_or(flag, Relaxed);
    }
}

/// Takes `flag` from the granules whose accesses lie wholly in `range`.
pub fn remove(range: &Range<usize>, flag: u8) {
    let start = range.start.next_multiple_of(GRANULE_BYTES);
    let end = range.end.saturating_sub(WIDEST_BYTES - 1) / GRANULE_BYTES * GRANULE_BYTES;
    let flags = FLAGS.get().map_or(&[][..], |it| &it.0[granules(&(start..end))]);
    for set in flags.iter().filter(|it| it.load(Relaxed) & flag != 0) {
        set.fetch_and(!flag, Relaxed);
    }
}

/// The bytes of all accesses that share a flag with one of `range`.
pub fn around(range: &Range<usize>) -> Range<usize> {
    let granules = granules(range);
    granules.start * GRANULE_BYTES..granules.end * GRANULE_BYTES + WIDEST_BYTES - 1
}

/// The flags that any part of `range` has.
pub fn flags_of(range: &Range<usize>) -> u8 {
    let of_all = if ptr::eq(FILTER.0.load(Acquire), &ALL) { DEFERRED } else { 0 };
    let flags = FLAGS.get().map_or(&[][..], |it| &it.0[granules(range)]);
    flags.iter().fold(of_all, |all, it| all | it.load(Relaxed))
}
