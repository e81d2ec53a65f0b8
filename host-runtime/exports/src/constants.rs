//! Keeps copies to the host out of the constants of the program and its libraries.
//!
//! clang maps a `static const` table `tofrom`, like any other array. Copying it back would crash, and
//! a kernel may not change it anyway.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::mapping::Item;
use ferry_runtime::plugin::HostAddr;

use crate::loader::{self, Segment};

/// How many libraries have registered.
static ARRIVALS: AtomicU64 = AtomicU64::new(0);

const NO_GAP: Range<HostAddr> = HostAddr::NULL..HostAddr::NULL;

thread_local! {
    /// Each thread has its own, so that directives share no lock.
    static KNOWN: RefCell<Constants> = const { RefCell::new(Constants::UNREAD) };
}

struct Constants {
    /// The count of [`ARRIVALS`] when they were read.
    arrivals: Option<u64>,
    /// By address.
    segments: Vec<Segment>,
    /// The latest addresses found between two of them. A program's data lies in few such gaps.
    gap: Range<HostAddr>,
}

/// Makes each thread look at the loader's objects again.
pub fn note_new_library() {
    ARRIVALS.fetch_add(1, Ordering::Release);
}

/// Takes `from` off the items that are constants.
#[inline]
pub fn spare(items: &mut [Item]) {
    let Some(first) = items.iter().position(|item| item.kind.contains(MapType::FROM)) else {
        return;
    };
    let items = &mut items[first..];
    // Destructors may offload after this thread's variables have gone.
    if KNOWN.try_with(|known| known.borrow_mut().spare(items)).is_err() {
        { Constants::UNREAD }.spare(items);
    }
}

impl Constants {
    const UNREAD: Self = Self { arrivals: None, segments: Vec::new(), gap: NO_GAP };

    #[inline]
    fn spare(&mut self, items: &mut [Item]) {
        let arrivals = Some(ARRIVALS.load(Ordering::Acquire));
        if self.arrivals != arrivals {
            self.arrivals = arrivals;
            self.read();
        }
        for item in items.iter_mut().filter(|item| item.kind.contains(MapType::FROM)) {
            if !self.gap.contains(&item.range.begin) && self.holds(item.range.begin) {
                item.kind -= MapType::FROM;
            }
        }
    }

    fn holds(&mut self, address: HostAddr) -> bool {
        let Some(segment) = self.find(address) else { return false };
        // A library may have been closed since, and its addresses given to other data.
        segment.object.is_program || {
            self.read();
            self.find(address).is_some()
        }
    }

    fn find(&mut self, address: HostAddr) -> Option<&Segment> {
        let index = self.segments.partition_point(|it| it.addresses.end <= address);
        let (before, next) = (self.segments[..index].last(), self.segments.get(index));
        self.gap = before.map_or(HostAddr::NULL, |it| it.addresses.end)
            ..next.map_or(HostAddr(usize::MAX), |it| it.addresses.start);
        next.filter(|it| it.addresses.start <= address)
    }

    #[cold]
    fn read(&mut self) {
        self.segments.clear();
        self.gap = NO_GAP;
        loader::for_each_segment(|it| self.segments.extend(it.is_read_only.then_some(it)));
        self.segments.sort_unstable_by_key(|it| it.addresses.start);
    }
}
