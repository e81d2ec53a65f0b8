//! Where the host's variables and heap blocks end, so that no copy runs past one.
//!
//! The program's calls of `malloc` and its kin are redirected here. Each block leaves a mark where it ends,
//! in a table with one byte for every 16 of the process. That takes no lock, so it also works after `fork`.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::slice;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use ferry_symbols::LoadedObject;

use crate::memory::pages;

/// The C library aligns each block to this, so no two of them end in one unit.
const UNIT_BYTES: usize = 16;
const UNITS: usize = (1 << 47) / UNIT_BYTES;

/// For each unit, how many of its bytes belong to a block that ends there.
static MARKS: OnceLock<&[AtomicU8]> = OnceLock::new();

type Pointer = *mut c_void;

/// Starts to follow the heap, or goes on to the libraries that have been loaded since.
///
/// It does nothing under another allocator, whose own calls would go unseen.
pub fn follow() {
    let file_of = |address: usize| ferry_os::object_at(address, |it| it.base);
    if file_of(libc::malloc as *const () as usize)
        != file_of(libc::gnu_get_libc_version as *const () as usize)
    {
        return;
    }
    if MARKS.get().is_none() {
        // The checker says what limits its addresses when it needs more of them.
        let Ok(start) = pages::reserve(UNITS) else { return };
        // SAFETY: the memory is zeroed, that long, and never given back.
        _ = MARKS.set(unsafe { slice::from_raw_parts(start as *const AtomicU8, UNITS) });
    }
    let own = file_of(follow as *const () as usize);
    ferry_os::for_each_object(|object| {
        if Some(object.base) != own {
            // SAFETY: each does what its namesake does, and this library is never unloaded.
            unsafe { object.redirect_calls(replacement) };
        }
    });
}

fn replacement(name: &CStr) -> Option<usize> {
    let function = match name.to_bytes() {
        b"malloc" => malloc as *const (),
        b"calloc" => calloc as _,
        b"realloc" => realloc as _,
        b"aligned_alloc" => aligned_alloc as _,
        b"posix_memalign" => posix_memalign as _,
        b"free" => free as _,
        _ => return None,
    };
    Some(function as usize)
}

fn marks(range: &Range<usize>) -> &'static [AtomicU8] {
    let units = range.start / UNIT_BYTES..range.end.div_ceil(UNIT_BYTES);
    MARKS.get().and_then(|it| it.get(units)).unwrap_or_default()
}

fn mark(block: Pointer, bytes: usize) -> Pointer {
    if let Some(last) =
        bytes.checked_sub(1).filter(|_| !block.is_null()).map(|it| block.addr() + it)
    {
        clear(marks(&(block.addr()..last)));
        marks(&(last..last + 1))
            .iter()
            .for_each(|it| it.store((last % UNIT_BYTES) as u8 + 1, Relaxed));
    }
    block
}

/// A `free` that was not redirected, as in a library that has only just been loaded, leaves its mark behind.
fn clear(marks: &[AtomicU8]) {
    let Range { start, end } = marks.as_ptr_range();
    // SAFETY: they are part of the table, and are to be zero.
    let gone = unsafe { pages::release(&(start.addr()..end.addr())) };
    let edges = marks[..gone.start - start.addr()].iter().chain(&marks[gone.end - start.addr()..]);
    edges.filter(|it| it.load(Relaxed) != 0).for_each(|it| it.store(0, Relaxed));
}

/// # Safety
/// `block` is null, or a live one.
unsafe fn unmark(block: Pointer) {
    // SAFETY: the caller's promise.
    let end = block.addr() + unsafe { libc::malloc_usable_size(block) };
    // A block is rounded up by at most a page.
    let tail = end.saturating_sub(2 * ferry_os::page_bytes()).max(block.addr())..end;
    marks(&tail).iter().rfind(|it| it.load(Relaxed) != 0).inspect(|it| it.store(0, Relaxed));
}

extern "C" fn malloc(bytes: usize) -> Pointer {
    // SAFETY: it takes any size.
    mark(unsafe { libc::malloc(bytes) }, bytes)
}

extern "C" fn calloc(count: usize, bytes: usize) -> Pointer {
    // SAFETY: it takes any sizes.
    mark(unsafe { libc::calloc(count, bytes) }, count.wrapping_mul(bytes))
}

extern "C" fn aligned_alloc(alignment: usize, bytes: usize) -> Pointer {
    // SAFETY: it takes any sizes.
    mark(unsafe { libc::aligned_alloc(alignment, bytes) }, bytes)
}

unsafe extern "C" fn posix_memalign(block: *mut Pointer, alignment: usize, bytes: usize) -> c_int {
    // SAFETY: the contract of its namesake.
    unsafe {
        let status = libc::posix_memalign(block, alignment, bytes);
        (status == 0).then(|| mark(*block, bytes));
        status
    }
}

unsafe extern "C" fn realloc(block: Pointer, bytes: usize) -> Pointer {
    // SAFETY: the contract of its namesake.
    unsafe {
        unmark(block);
        mark(libc::realloc(block, bytes), bytes)
    }
}

unsafe extern "C" fn free(block: Pointer) {
    // SAFETY: the contract of its namesake.
    unsafe {
        unmark(block);
        libc::free(block);
    }
}

/// The variables of the program and its libraries that copies have named: their ends, by their starts.
#[derive(Default)]
pub struct Variables(BTreeMap<usize, usize>);

impl Variables {
    /// Where the heap block or the variable ends in which `range` starts, if that is before its own end.
    pub fn end_within(&mut self, range: &Range<usize>) -> Option<usize> {
        let units =
            marks(range).iter().zip((range.start / UNIT_BYTES * UNIT_BYTES..).step_by(UNIT_BYTES));
        let mut ends = units.filter_map(|(mark, start)| match mark.load(Relaxed) {
            0 => None,
            bytes => Some(start + usize::from(bytes)),
        });
        let end = ends.find(|&end| end > range.start).or_else(|| self.end_of(range.start));
        end.filter(|&end| end < range.end)
    }

    fn end_of(&mut self, address: usize) -> Option<usize> {
        if let Some((_, &end)) = self.0.range(..=address).next_back().filter(|it| address < *it.1) {
            return Some(end);
        }
        let (_, extent) = LoadedObject::at(address)?.variable_at(address)?;
        self.0.insert(extent.start, extent.end);
        Some(extent.end)
    }
}
