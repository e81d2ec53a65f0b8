//! What the dynamic loader has mapped.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::slice;

/// A program or shared library in memory.
pub struct LoadedObject<'a> {
    /// What the loader has added to the addresses in its file.
    pub base: usize,
    /// Its path, which is empty for the program itself.
    pub name: &'a CStr,
    headers: &'a [libc::Elf64_Phdr],
}

/// The memory that one ELF program header describes.
pub struct Segment {
    /// The header's type, such as `PT_LOAD`.
    pub kind: u32,
    /// Where it lies.
    pub addresses: Range<usize>,
    /// Whether it is mapped for writing.
    pub is_writable: bool,
}

impl LoadedObject<'_> {
    /// Its segments of every kind. Those that are not `PT_LOAD` lie inside those that are.
    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        self.headers.iter().map(|header| {
            let start = self.base.wrapping_add(header.p_vaddr as usize);
            let addresses = start..start + header.p_memsz as usize;
            Segment {
                kind: header.p_type,
                addresses,
                is_writable: header.p_flags & libc::PF_W != 0,
            }
        })
    }

    /// The addresses from its first byte to its last.
    pub fn span(&self) -> Range<usize> {
        self.mapped().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }

    fn mapped(&self) -> impl Iterator<Item = Range<usize>> {
        self.segments().filter(|it| it.kind == libc::PT_LOAD).map(|it| it.addresses)
    }
}

/// What `read` makes of the object that holds `address`. It runs under the loader's lock.
pub fn object_at<T>(address: usize, read: impl Fn(&LoadedObject<'_>) -> T) -> Option<T> {
    let mut found = None;
    for_each_object(|object| {
        if found.is_none() && object.mapped().any(|it| it.contains(&address)) {
            found = Some(read(object));
        }
    });
    found
}

/// Visits the program, then each library. `visit` runs under the loader's lock.
pub fn for_each_object<F: FnMut(&LoadedObject<'_>)>(mut visit: F) {
    unsafe extern "C" fn on_object<F: FnMut(&LoadedObject<'_>)>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes one object, with a name and that many headers, and `visit`
        // is the closure below.
        unsafe {
            let info = &*info;
            let name = CStr::from_ptr(info.dlpi_name);
            let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (*visit.cast::<F>())(&LoadedObject { base: info.dlpi_addr as usize, name, headers });
        }
        0
    }

    // SAFETY: the loader only hands `visit` on to `on_object`, before it returns.
    unsafe { libc::dl_iterate_phdr(Some(on_object::<F>), (&raw mut visit).cast()) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_leads_to_its_object() {
        static OURS: u8 = 1;
        let describe = |at| object_at(at, |it| (it.name.is_empty(), it.span().contains(&at)));
        assert_eq!(describe((&raw const OURS).addr()), Some((true, true)));
        // SAFETY: it returns one of the C library's own constants.
        assert_eq!(describe(unsafe { libc::gnu_get_libc_version() }.addr()), Some((false, true)));
        assert_eq!(describe((&raw const *Box::new(1)).addr()), None);
    }
}
