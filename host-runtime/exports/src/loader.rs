//! Which object an address belongs to, and which of its memory is constant.

use std::hash::BuildHasher;
use std::ops::Range;

use ferry_os::LoadedObject;
use ferry_runtime::plugin::HostAddr;

/// Tells a program or shared library from any other that is loaded, or was.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Object {
    base: usize,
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
    fn of(loaded: &LoadedObject<'_>) -> Self {
        let name_hash = rustc_hash::FxBuildHasher.hash_one(loaded.name);
        Self { base: loaded.base, name_hash, is_program: loaded.name.is_empty() }
    }

    pub fn holding(address: HostAddr) -> Option<Self> {
        ferry_os::object_at(address.0, Self::of)
    }
}

/// `visit` runs under the loader's lock.
pub fn for_each_segment(mut visit: impl FnMut(Segment)) {
    ferry_os::for_each_object(|loaded| {
        let object = Object::of(loaded);
        for segment in loaded.segments() {
            let is_read_only = match segment.kind {
                libc::PT_LOAD => !segment.is_writable,
                // Constants that hold addresses, which the loader protects once it has set them.
                libc::PT_GNU_RELRO => true,
                _ => continue,
            };
            let addresses = HostAddr(segment.addresses.start)..HostAddr(segment.addresses.end);
            visit(Segment { object, addresses, is_read_only });
        }
    });
}
