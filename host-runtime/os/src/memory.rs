//! The sizes of the machine's memory.

/// Bytes in a page of virtual memory.
#[inline]
pub fn page_bytes() -> usize {
    // SAFETY: `sysconf` only reads system settings, and every system has this one.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Bytes of memory in the machine.
pub fn physical_memory_bytes() -> u64 {
    // SAFETY: `sysconf` only reads system settings.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    u64::try_from(pages).unwrap_or(0) * page_bytes() as u64
}
