//! The program and the libraries that are loaded in this process.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;

use object::{Object, ObjectKind, ObjectSymbol, SymbolKind};

use crate::frames::{Frame, frames};

/// The program, or one shared library.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadedObject {
    /// Its file.
    pub path: PathBuf,
    /// Where it starts.
    pub base: usize,
}

impl LoadedObject {
    /// The one that holds `address`.
    pub fn at(address: usize) -> Option<Self> {
        let found = describe(address).filter(|it| !it.dli_fname.is_null())?;
        // SAFETY: `getauxval` has no preconditions.
        let program = describe(unsafe { libc::getauxval(libc::AT_PHDR) } as usize);
        let path = if program.is_some_and(|it| it.dli_fbase == found.dli_fbase) {
            // The loader knows the program only by its first argument.
            PathBuf::from("/proc/self/exe")
        } else {
            // SAFETY: the loader's name for an object is a C string.
            OsStr::from_bytes(unsafe { CStr::from_ptr(found.dli_fname) }.to_bytes()).into()
        };
        Some(Self { path, base: found.dli_fbase.addr() })
    }

    /// The functions that make the call which returns to `address`, innermost first.
    pub fn frames_of_call(&self, address: usize) -> Vec<Frame> {
        let find = |bytes: &[u8], shift: usize| {
            Some(frames(bytes, &[address.checked_sub(shift)?.checked_sub(1)?]))
        };
        self.read(find).unwrap_or_default()
    }

    /// The symbol and the addresses of the variable that holds `address`.
    pub fn variable_at(&self, address: usize) -> Option<(String, Range<usize>)> {
        self.read(|bytes, shift| {
            let extent = |it: &object::Symbol<'_, '_>| {
                let start = (it.address() as usize).wrapping_add(shift);
                start..start.saturating_add(it.size() as usize)
            };
            let file = object::File::parse(bytes).ok()?;
            let variables = file.symbols().filter(|it| it.kind() == SymbolKind::Data);
            let holders = variables.filter(|it| extent(it).contains(&address));
            let symbol = holders.max_by_key(ObjectSymbol::size)?;
            Some((symbol.name().ok()?.to_owned(), extent(&symbol)))
        })
    }

    /// Lends `find` its file, and what the loader has added to the addresses there.
    fn read<T>(&self, find: impl FnOnce(&[u8], usize) -> Option<T>) -> Option<T> {
        // SAFETY: a file that is loaded as code does not change.
        let bytes = unsafe { memmap2::Mmap::map(&File::open(&self.path).ok()?) }.ok()?;
        let is_fixed = object::File::parse(&bytes[..]).ok()?.kind() == ObjectKind::Executable;
        find(&bytes, if is_fixed { 0 } else { self.base })
    }
}

fn describe(address: usize) -> Option<libc::Dl_info> {
    let mut about = MaybeUninit::uninit();
    // SAFETY: `dladdr` takes any address, and `about` is writable.
    let is_found =
        unsafe { libc::dladdr(ptr::without_provenance(address), about.as_mut_ptr()) } != 0;
    // SAFETY: it has then filled in every field.
    is_found.then(|| unsafe { about.assume_init() })
}
