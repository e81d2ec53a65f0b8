//! Device memory taken from the process's own address space.

use std::alloc::{self, Layout};
use std::io;

use ferry_plugin::{ALLOCATION_ALIGNMENT, DeviceAddr, Error, HostAddr, Reservation, Result};

const HUGE_PAGE_BYTES: usize = 2 << 20;

fn layout(bytes: usize) -> Result<Layout> {
    Layout::from_size_align(bytes.max(1), ALLOCATION_ALIGNMENT).map_err(|_| Error::OutOfMemory)
}

pub(super) fn allocate(bytes: usize) -> Result<HostAddr> {
    // SAFETY: the layout is not empty.
    let address = HostAddr::of(unsafe { alloc::alloc(layout(bytes)?) });
    if address.is_null() {
        return Err(Error::OutOfMemory);
    }
    prefer_huge_pages(address, bytes);
    Ok(address)
}

/// # Safety
/// `address` is a live result of [`allocate`] for `bytes`.
pub(super) unsafe fn free(address: HostAddr, bytes: usize) -> Result<()> {
    // SAFETY: the same size gives the layout that it was allocated with.
    unsafe { alloc::dealloc(address.as_ptr(), layout(bytes)?) };
    Ok(())
}

/// The first copy into a large array otherwise spends most of its time in page faults.
fn prefer_huge_pages(address: HostAddr, bytes: usize) {
    let start = address.0.next_multiple_of(HUGE_PAGE_BYTES);
    let end = (address.0 + bytes) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if start < end {
        // SAFETY: the range lies in our allocation, and advice changes no contents. A kernel
        // without huge pages refuses it, which costs only speed.
        unsafe { libc::madvise(HostAddr(start).as_ptr(), end - start, libc::MADV_HUGEPAGE) };
    }
}

/// Addresses that nothing else in the process will be given.
pub(super) struct AddressRange {
    base: HostAddr,
    bytes: usize,
}

impl AddressRange {
    pub(super) fn reserve(hint: HostAddr, bytes: usize) -> Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: without `MAP_FIXED` the kernel replaces no existing mapping.
        let base = unsafe { libc::mmap(hint.as_ptr(), bytes, libc::PROT_NONE, flags, -1, 0) };
        if base == libc::MAP_FAILED {
            let cause = io::Error::last_os_error();
            return Err(Error::Driver(format!(
                "cannot reserve {bytes} bytes of addresses: {cause}"
            )));
        }
        prefer_huge_pages(HostAddr::of(base), bytes);
        Ok(Self { base: HostAddr::of(base), bytes })
    }
}

impl Reservation for AddressRange {
    fn base(&self) -> DeviceAddr {
        DeviceAddr::shared(self.base)
    }

    fn commit(&mut self, bytes: usize) -> Result<()> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the range is checked to lie in our own mapping.
        if bytes > self.bytes || unsafe { libc::mprotect(self.base.as_ptr(), bytes, access) } != 0 {
            return Err(Error::OutOfMemory);
        }
        Ok(())
    }
}

impl Drop for AddressRange {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `reserve` made.
        unsafe { libc::munmap(self.base.as_ptr(), self.bytes) };
    }
}
