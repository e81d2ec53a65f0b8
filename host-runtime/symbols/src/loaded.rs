//! The program and the libraries that are loaded in this process.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;

use object::{Object, ObjectKind};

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
        let find = || {
            // SAFETY: a file that is loaded as code does not change.
            let bytes = unsafe { memmap2::Mmap::map(&File::open(&self.path).ok()?) }.ok()?;
            let is_fixed = object::File::parse(&bytes[..]).ok()?.kind() == ObjectKind::Executable;
            let in_file = address.checked_sub(if is_fixed { 0 } else { self.base })?;
            Some(frames(&bytes, &[in_file.checked_sub(1)?]))
        };
        find().unwrap_or_default()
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
