//! What the dynamic loader has mapped.

use std::ffi::{CStr, c_int, c_void};
use std::hash::BuildHasher;

use ferry_runtime::plugin::HostAddr;

use crate::compiler;

/// A program or shared library, as the loader has mapped it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Object {
    base: u64,
    name_hash: u64,
    pub is_program: bool,
}

impl Object {
    pub fn holding(address: HostAddr) -> Option<Self> {
        struct Search(u64, Option<Object>);

        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            data: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes one object, and `data` is the search below.
            let (info, Search(address, found)) = unsafe { (&*info, &mut *data.cast::<Search>()) };
            // SAFETY: it has that many program headers, and its name is a C string.
            let (segments, name) = unsafe {
                (
                    compiler::slice(info.dlpi_phdr, info.dlpi_phnum.into()),
                    CStr::from_ptr(info.dlpi_name),
                )
            };
            let offset = address.wrapping_sub(info.dlpi_addr);
            let holds = |it: &libc::Elf64_Phdr| offset.wrapping_sub(it.p_vaddr) < it.p_memsz;
            if segments.iter().filter(|it| it.p_type == libc::PT_LOAD).any(holds) {
                let name_hash = rustc_hash::FxBuildHasher.hash_one(name);
                *found =
                    Some(Object { base: info.dlpi_addr, name_hash, is_program: name.is_empty() });
            }
            found.is_some().into()
        }

        let mut search = Search(address.0 as u64, None);
        // SAFETY: `visit` expects just this.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }
}
