//! Tells this build of Ferry from every other, so that none uses another's cache entries.

use std::ffi::{c_int, c_void};
use std::slice;
use std::sync::OnceLock;

use libc::{Elf64_Phdr, PF_W, PT_LOAD, PT_NOTE, dl_phdr_info};
use twox_hash::XxHash3_128;

/// What follows the two sizes at the start of a GNU build-id note.
const BUILD_ID_TAG: &[u8] = b"\x03\0\0\0GNU\0";

/// A hash of the build id of the binary that holds this code or, lacking that, of its code.
pub(crate) fn build() -> u128 {
    static IDENTITY: OnceLock<u128> = OnceLock::new();
    *IDENTITY.get_or_init(|| {
        let mut identity = 0u128;
        // SAFETY: `visit` takes its last argument for a `u128`, and `identity` outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut identity).cast()) };
        identity
    })
}

unsafe extern "C" fn visit(binary: *mut dl_phdr_info, _: usize, identity: *mut c_void) -> c_int {
    // SAFETY: the dynamic loader describes a loaded binary, which has this many headers.
    let (base, headers) = unsafe {
        let binary = &*binary;
        (binary.dlpi_addr, slice::from_raw_parts(binary.dlpi_phdr, binary.dlpi_phnum.into()))
    };
    let of_kind = |kind| headers.iter().filter(move |header| header.p_type == kind);
    let here = (build as fn() -> u128 as usize as u64).wrapping_sub(base);
    if !of_kind(PT_LOAD).any(|header| here.wrapping_sub(header.p_vaddr) < header.p_memsz) {
        return 0;
    }
    // SAFETY: notes and read-only segments of our own binary are mapped and never change.
    let contents = |header: &Elf64_Phdr| unsafe {
        slice::from_raw_parts((base + header.p_vaddr) as *const u8, header.p_filesz as usize)
    };
    let has_build_id = |notes: &[u8]| notes.windows(BUILD_ID_TAG.len()).any(|w| w == BUILD_ID_TAG);
    let mut hash = XxHash3_128::new();
    match of_kind(PT_NOTE).map(contents).find(|notes| has_build_id(notes)) {
        Some(notes) => hash.write(notes),
        None => of_kind(PT_LOAD)
            .filter(|header| header.p_flags & PF_W == 0)
            .for_each(|header| hash.write(contents(header))),
    }
    // SAFETY: `build` passes a pointer to its `u128`.
    unsafe { identity.cast::<u128>().write(hash.finish_128()) };
    1
}

#[cfg(test)]
mod tests {
    #[test]
    fn our_own_binary_is_found() {
        assert_ne!(super::build(), 0);
    }
}
