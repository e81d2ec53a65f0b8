//! The slots through which a loaded object calls the functions of others.

use std::ffi::CStr;
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{LoadedObject, page_bytes};

// Tags of the dynamic section, from `elf.h`.
const STRINGS: u64 = 5;
const SYMBOLS: u64 = 6;
/// The start and size of each table of relocations: `DT_JMPREL` and `DT_RELA`.
const RELOCATIONS: [[u64; 2]; 2] = [[23, 2], [7, 8]];

/// `R_X86_64_GLOB_DAT` and `R_X86_64_JUMP_SLOT`.
const SLOT_KINDS: [u64; 2] = [6, 7];

impl LoadedObject<'_> {
    /// The name of each function that it calls in other objects, with the address of its slot.
    pub fn imports(&self) -> impl Iterator<Item = (&CStr, usize)> {
        let dynamic = self.segments().find(|it| it.kind == libc::PT_DYNAMIC).map(|it| it.addresses);
        // SAFETY: the segment is mapped, and holds pairs of a tag and a value.
        let entries = dynamic.map_or(&[][..], |it| unsafe {
            slice::from_raw_parts(it.start as *const [u64; 2], it.len() / 16)
        });
        let value = move |tag| Some(entries.iter().find(|it| it[0] == tag)?[1] as usize);
        // The loader turns these into addresses, unless it cannot write there.
        let table = move |tag| value(tag).filter(|it| self.span().contains(it));
        let names = table(STRINGS).zip(table(SYMBOLS));
        let lists = RELOCATIONS.iter().filter_map(move |it| table(it[0]).zip(value(it[1])));
        // SAFETY: each `Elf64_Rela` is a place, a symbol with a kind, and an addend.
        let relocations = lists.flat_map(|(start, bytes)| unsafe {
            slice::from_raw_parts(start as *const [u64; 3], bytes / 24)
        });
        let slots = relocations.filter(|it| SLOT_KINDS.contains(&(it[1] & 0xffff)));
        slots.filter_map(move |&[place, info, _]| {
            let (strings, symbols) = names?;
            // SAFETY: the loader has used this symbol and its name too.
            let name = unsafe {
                let symbol = &*(symbols as *const libc::Elf64_Sym).add((info >> 32) as usize);
                CStr::from_ptr((strings + symbol.st_name as usize) as *const _)
            };
            Some((name, self.base + place as usize))
        })
    }

    /// Makes it call the function that `replacement` gives for a name, where it gives one.
    ///
    /// # Safety
    /// Each replacement can stand in for its namesake, and stays loaded.
    pub unsafe fn redirect_calls(&self, replacement: impl Fn(&CStr) -> Option<usize>) {
        for (name, slot) in self.imports() {
            if let Some(function) = replacement(name) {
                // SAFETY: the caller's promise.
                unsafe { self.set_slot(slot, function) };
            }
        }
    }

    /// # Safety
    /// `slot` is one of this object's, and `function` can stand in for what it holds.
    unsafe fn set_slot(&self, slot: usize, function: usize) {
        let page_of = |address: usize| address / page_bytes() * page_bytes();
        let is_sealed = self.segments().any(|it| {
            it.kind == libc::PT_GNU_RELRO
                && (page_of(it.addresses.start)..page_of(it.addresses.end)).contains(&slot)
        });
        // SAFETY: the page stays readable throughout.
        let allow = |access| unsafe { libc::mprotect(page_of(slot) as *mut _, 1, access) } == 0;
        if !is_sealed || allow(libc::PROT_READ | libc::PROT_WRITE) {
            // SAFETY: the slot is aligned and writable, and code reads it whole.
            unsafe { AtomicUsize::from_ptr(slot as *mut usize) }.store(function, Ordering::Release);
            is_sealed.then(|| allow(libc::PROT_READ));
        }
    }
}
