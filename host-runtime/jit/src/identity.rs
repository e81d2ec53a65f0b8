//! Tells this build of Ferry from every other, so that none uses another's cache entries.

use std::slice;
use std::sync::OnceLock;

use ferry_os::{LoadedObject, Segment};
use libc::{PT_LOAD, PT_NOTE};
use twox_hash::XxHash3_128;

/// What follows the two sizes at the start of a GNU build-id note.
const BUILD_ID_TAG: &[u8] = b"\x03\0\0\0GNU\0";

/// A hash of the build id of the binary that holds this code or, lacking that, of its code.
pub(crate) fn build() -> u128 {
    static IDENTITY: OnceLock<u128> = OnceLock::new();
    let here = build as fn() -> u128 as usize;
    *IDENTITY.get_or_init(|| ferry_os::object_at(here, identify).unwrap_or(0))
}

fn identify(binary: &LoadedObject<'_>) -> u128 {
    let of_kind = |kind| binary.segments().filter(move |segment| segment.kind == kind);
    // SAFETY: notes and read-only segments of our own binary are mapped and never change.
    let contents = |segment: Segment| unsafe {
        slice::from_raw_parts(segment.addresses.start as *const u8, segment.addresses.len())
    };
    let has_build_id = |notes: &[u8]| notes.windows(BUILD_ID_TAG.len()).any(|w| w == BUILD_ID_TAG);
    let mut hash = XxHash3_128::new();
    match of_kind(PT_NOTE).map(contents).find(|notes| has_build_id(notes)) {
        Some(notes) => hash.write(notes),
        None => of_kind(PT_LOAD)
            .filter(|segment| !segment.is_writable)
            .for_each(|segment| hash.write(contents(segment))),
    }
    hash.finish_128()
}

#[cfg(test)]
mod tests {
    #[test]
    fn our_own_binary_is_found() {
        assert_ne!(super::build(), 0);
    }
}
