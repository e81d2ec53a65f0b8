//! What the dynamic loader has mapped.

use std::ffi::{CStr, c_int, c_void};
use std::hash::BuildHasher;
use std::ops::{ControlFlow, Range};

use ferry_runtime::plugin::HostAddr;

use crate::compiler;

/// A program or shared library, as the loader has mapped it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Object {
    base: u64,
    name_hash: u64,
    pub is_program: bool,
}

/// A range of an object's memory.
pub struct Segment {
    pub object: Object,
    pub addresses: Range<HostAddr>,
    /// Whether the program cannot write to it. Such a segment may lie inside another.
    pub is_read_only: bool,
}

impl Object {
    pub fn holding(address: HostAddr) -> Option<Self> {
        let mut found = None;
        for_each_segment(|it| {
            found = it.addresses.contains(&address).then_some(it.object);
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found
    }
}

/// `visit` runs under the loader's lock.
pub fn for_each_segment<F: FnMut(Segment) -> ControlFlow<()>>(mut visit: F) {
    unsafe extern "C" fn on_object<F: FnMut(Segment) -> ControlFlow<()>>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes one object, and `data` is the closure below.
        let (info, visit) = unsafe { (&*info, &mut *data.cast::<F>()) };
        // SAFETY: it has that many program headers, and its name is a C string.
        let (headers, name) = unsafe {
            (
                compiler::slice(info.dlpi_phdr, info.dlpi_phnum.into()),
                CStr::from_ptr(info.dlpi_name),
            )
        };
        let name_hash = rustc_hash::FxBuildHasher.hash_one(name);
        let object = Object { base: info.dlpi_addr, name_hash, is_program: name.is_empty() };
        for header in headers {
            let is_read_only = match header.p_type {
                libc::PT_LOAD => header.p_flags & libc::PF_W == 0,
                // Constants that hold addresses, which the loader protects once it has set them.
                libc::PT_GNU_RELRO => true,
                _ => continue,
            };
            let start = HostAddr(info.dlpi_addr.wrapping_add(header.p_vaddr) as usize);
            let addresses = start..start + header.p_memsz as usize;
            if visit(Segment { object, addresses, is_read_only }).is_break() {
                return 1;
            }
        }
        0
    }

    // SAFETY: `on_object` expects just this.
    unsafe { libc::dl_iterate_phdr(Some(on_object::<F>), (&raw mut visit).cast()) };
}
