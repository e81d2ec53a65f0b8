//! The calls to the operating system about memory.

use std::ops::Range;
use std::sync::LazyLock;
use std::{io, ptr};

use ferry_os::page_bytes;

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Zeroed addresses that cost nothing until they are written. They are never given back.
pub fn reserve(bytes: usize) -> io::Result<usize> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping replaces nothing.
    let start = unsafe { libc::mmap(ptr::null_mut(), bytes, access, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // Most of it stays untouched, so a huge page would be mostly waste, and a core dump endless.
    for advice in [libc::MADV_NOHUGEPAGE, libc::MADV_DONTDUMP] {
        // SAFETY: this advice changes no contents.
        unsafe { libc::madvise(start, bytes, advice) };
    }
    Ok(start as usize)
}

/// What would let a failed [`reserve`] succeed.
pub fn remedy() -> &'static str {
    let is_limited = |resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: `limit` is writable.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur != libc::RLIM_INFINITY
    };
    match (is_limited(libc::RLIMIT_AS), is_limited(libc::RLIMIT_DATA)) {
        (true, true) => "lift the limits with `ulimit -v unlimited; ulimit -d unlimited`",
        (true, false) => "lift the limit with `ulimit -v unlimited`",
        (false, true) => "lift the limit with `ulimit -d unlimited`",
        (false, false) => "use a machine whose `vm.overcommit_memory` is not 2",
    }
}

/// The part of `range` that whole units cover.
pub fn inner(range: &Range<usize>, unit: usize) -> Range<usize> {
    let start = range.start.next_multiple_of(unit).min(range.end);
    start..(range.end / unit * unit).max(start)
}

/// The whole pages that `range` touches.
pub fn around(range: &Range<usize>) -> Range<usize> {
    let page = page_bytes();
    range.start / page * page..range.end.saturating_add(page - 1) / page * page
}

/// Says that all of `range` is about to be written.
pub fn expect_dense(range: &Range<usize>) {
    let huge = inner(range, HUGE_PAGE_BYTES);
    if !huge.is_empty() {
        // SAFETY: this advice changes no contents.
        unsafe { libc::madvise(huge.start as *mut _, huge.len(), libc::MADV_HUGEPAGE) };
    }
}

/// Zeroes the whole pages in `range` by giving them back, and returns them.
///
/// # Safety
/// The range came from [`reserve`], and its contents are not needed.
pub unsafe fn release(range: &Range<usize>) -> Range<usize> {
    let pages = inner(range, page_bytes());
    // SAFETY: the caller's promise.
    let failed = pages.is_empty()
        || unsafe { libc::madvise(pages.start as *mut _, pages.len(), libc::MADV_DONTNEED) } != 0;
    if failed { range.start..range.start } else { pages }
}

/// Whether reading `range` would not crash. The host may have freed what is still mapped.
pub fn is_readable(range: &Range<usize>) -> bool {
    // SAFETY: an empty range changes nothing; the call only tells whether Linux knows the advice.
    static CAN_ASK: LazyLock<bool> = LazyLock::new(
        || unsafe { libc::madvise(ptr::null_mut(), 0, libc::MADV_POPULATE_READ) } == 0,
    );
    let pages = around(range);
    let (start, bytes) = (pages.start as *mut libc::c_void, pages.len());
    // SAFETY: neither call changes contents. Before Linux 5.14, only unmapped pages can be told.
    0 == unsafe {
        if *CAN_ASK {
            libc::madvise(start, bytes, libc::MADV_POPULATE_READ)
        } else {
            libc::msync(start, bytes, libc::MS_ASYNC)
        }
    }
}

/// Asks [`is_readable`] of many small ranges that lie side by side, with a call for only some of them.
pub struct Readable {
    heap: Range<usize>,
    latest: Range<usize>,
}

impl Default for Readable {
    /// What the heap has gained since the first of these needs no asking.
    fn default() -> Self {
        // SAFETY: with an increment of zero, the call only answers.
        static FIRST_END: LazyLock<usize> = LazyLock::new(|| unsafe { libc::sbrk(0) }.addr());
        // SAFETY: as above.
        Self { heap: *FIRST_END..unsafe { libc::sbrk(0) }.addr(), latest: 0..0 }
    }
}

impl Readable {
    const WINDOW_BYTES: usize = 64 << 10;

    pub fn has(&mut self, range: &Range<usize>) -> bool {
        if [&self.heap, &self.latest]
            .iter()
            .any(|it| it.start <= range.start && range.end <= it.end)
        {
            return true;
        }
        let unit = Self::WINDOW_BYTES;
        let window = range.start / unit * unit..range.end.saturating_add(unit - 1) / unit * unit;
        let is_second = !self.latest.is_empty() && range.len() < unit;
        let mut candidates = is_second.then_some(window).into_iter().chain([around(range)]);
        candidates.find(is_readable).map(|known| self.latest = known).is_some()
    }
}
