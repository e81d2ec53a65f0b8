//! The descriptor that a library registers.

use std::ffi::CStr;

use ferry_repairs::releases::{RELEASES_IN_WORDS, check_host_runtime};
use ferry_runtime::abi::registration::{BinaryDescriptor, EntryFlags, OffloadEntry, Requires};
use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{Entry, EntryKind, Error, ImageBytes, Library, Result};

use super::{count, slice};

/// # Safety
/// The descriptor is a compiler's, and its images stay mapped until the library is retired.
pub unsafe fn read_library(descriptor: &BinaryDescriptor) -> Result<Library> {
    // Behind a script, `ferry run` has not seen what the program links.
    let mut verdict = Ok(());
    ferry_os::for_each_object(|object| {
        verdict = verdict.clone().and(check_host_runtime(&object.name.to_string_lossy()));
    });
    verdict.map_err(Error::Request)?;
    // SAFETY: the same contract.
    let (images, raw_entries) = unsafe {
        let images = slice(descriptor.images, count(descriptor.image_count));
        let images = images.iter().map(|image| ImageBytes::Mapped(between(image.start, image.end)));
        (images.collect(), entries(descriptor)?)
    };
    let (mut entries, mut requires) = (Vec::new(), Requires::empty());
    for entry in raw_entries.iter().filter(|entry| entry.kind == OffloadEntry::OPENMP) {
        let (flags, bytes) = (entry.flags, entry.bytes as usize);
        let kind = match bytes {
            _ if flags.contains(EntryFlags::REQUIRES) => {
                requires |= Requires::from_bits_truncate(entry.data);
                continue;
            }
            _ if entry.address.is_null() || entry.name.is_null() => continue,
            0 => EntryKind::Kernel,
            _ if flags.contains(EntryFlags::INDIRECT_VTABLE) => EntryKind::VirtualTable(bytes),
            _ if flags.contains(EntryFlags::INDIRECT) => EntryKind::IndirectFunction,
            _ => EntryKind::Variable(bytes),
        };
        // SAFETY: an entry's name is a C string.
        let name = unsafe { CStr::from_ptr(entry.name) }.to_owned();
        entries.push(Entry { name, host: HostAddr::of(entry.address), kind });
    }
    Ok(Library::new(images, entries, requires))
}

unsafe fn entries(descriptor: &BinaryDescriptor) -> Result<&[OffloadEntry]> {
    let (begin, end) = (descriptor.entries_begin, descriptor.entries_end);
    // Before LLVM 20 an entry was shorter, and began with an address where there is now a zero.
    // SAFETY: if there are any entries, in either layout, the first has this field.
    if begin < end && unsafe { (*begin).reserved } != 0 {
        return Err(Error::Request(format!(
            "the program was built by clang 19 or older, whose tables Ferry does not read\n\
             help: build it with clang {RELEASES_IN_WORDS}"
        )));
    }
    // SAFETY: the descriptor's pointers bound one array.
    Ok(unsafe { between(begin, end) })
}

unsafe fn between<'a, T>(begin: *const T, end: *const T) -> &'a [T] {
    // SAFETY: the caller's pointers bound one array.
    unsafe { slice(begin, end.addr().saturating_sub(begin.addr()) / size_of::<T>()) }
}
