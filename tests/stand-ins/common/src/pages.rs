//! The addresses behind a stand-in's allocations.

use std::sync::{LazyLock, Mutex};
use std::{fs, ptr};

use ferry_os::{lock, page_bytes};

const ARENA_BYTES: usize = 256 << 30;

/// Fresh memory on a GPU holds whatever was there before. This much of each allocation shows it.
const SCRIBBLED_BYTES: usize = 64 << 10;

pub const OPEN: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// Addresses that are handed out in order, and never again.
pub struct Arena {
    base: usize,
    used: usize,
}

/// Closed to the host except while work runs.
pub static HIDDEN: LazyLock<Mutex<Arena>> = LazyLock::new(Arena::new);

/// Open to the host from allocation to release.
pub static VISIBLE: LazyLock<Mutex<Arena>> = LazyLock::new(Arena::new);

impl Arena {
    fn new() -> Mutex<Self> {
        let base = reserve(0, ARENA_BYTES).expect("addresses for memory");
        // Drivers keep what they pin out of a child, since a copy on write would move its pages.
        advise(base, ARENA_BYTES, libc::MADV_DONTFORK);
        Mutex::new(Self { base, used: 0 })
    }

    /// Takes `bytes`, and leaves them with `access`.
    pub fn take(&mut self, bytes: usize, access: i32) -> Option<usize> {
        let (address, span) =
            (self.base + self.used, bytes.checked_next_multiple_of(page_bytes())?);
        self.used = self.used.checked_add(span).filter(|&used| used <= ARENA_BYTES)?;
        protect(address, bytes, OPEN);
        // SAFETY: the pages are open, and nobody else has them yet.
        unsafe { pointer(address).write_bytes(0xa5, bytes.min(SCRIBBLED_BYTES)) };
        protect(address, bytes, access);
        Some(address)
    }

    pub fn contains(&self, address: usize) -> bool {
        (self.base..self.base + ARENA_BYTES).contains(&address)
    }
}

/// Runs `work` with device memory open.
pub fn on_device<T>(work: impl FnOnce() -> T) -> T {
    let arena = lock(&HIDDEN);
    protect(arena.base, arena.used, OPEN);
    let result = work();
    protect(arena.base, arena.used, libc::PROT_NONE);
    result
}

pub fn pointer(address: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address)
}

/// Closed addresses, at `hint` if that is free.
pub fn reserve(hint: usize, bytes: usize) -> Option<usize> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: without `MAP_FIXED` no mapping is replaced.
    let base = unsafe { libc::mmap(pointer(hint).cast(), bytes, libc::PROT_NONE, flags, -1, 0) };
    (base != libc::MAP_FAILED).then(|| base.expose_provenance())
}

/// Gives back a range from [`reserve`].
pub fn unreserve(address: usize, bytes: usize) {
    // SAFETY: callers pass only ranges that they reserved, to which Rust holds no reference.
    assert_eq!(unsafe { libc::munmap(pointer(address).cast(), bytes) }, 0);
}

/// Changes the access to a part of a range from [`reserve`].
pub fn protect(address: usize, bytes: usize, access: i32) {
    // SAFETY: as in `unreserve`.
    assert_eq!(unsafe { libc::mprotect(pointer(address).cast(), bytes, access) }, 0);
}

/// Closes a part of a range from [`reserve`], and frees its pages.
pub fn discard(address: usize, bytes: usize) {
    protect(address, bytes, libc::PROT_NONE);
    advise(address, bytes, libc::MADV_DONTNEED);
}

fn advise(address: usize, bytes: usize, advice: i32) {
    // SAFETY: as in `unreserve`.
    assert_eq!(unsafe { libc::madvise(pointer(address).cast(), bytes, advice) }, 0);
}

/// Whether a driver can lock the page of `address`, which it does for writing.
pub fn is_writable(address: usize) -> bool {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    maps.lines().any(|line| {
        let mut fields = line.split(['-', ' ']);
        let mut bound =
            || usize::from_str_radix(fields.next().unwrap_or_default(), 16).unwrap_or(0);
        (bound()..bound()).contains(&address) && line.contains(" rw")
    })
}
