//! A compiled image in the process's memory.

use std::ffi::{CStr, c_char};
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::{Arc, Mutex};

use ferry_jit::{Compiled, memory_file};
use ferry_os::lock;
use ferry_plugin::{Error, Result};
use ferry_symbols::LoadedObject;
use libloading::os::unix::{Library as Handle, RTLD_LOCAL, RTLD_NOW};
use object::{Object, ObjectSection, ObjectSegment};

use crate::manifest::{ADDRESSES_SYMBOL, MANIFEST_SYMBOL, Manifest};

pub struct Library {
    pub manifest: Manifest,
    /// The file, for its symbols and line tables.
    pub bytes: Arc<Vec<u8>>,
    /// Added to an address in the file, it gives the address in memory.
    base: usize,
    /// The addresses of its code.
    pub code: Range<usize>,
    /// All its addresses.
    pub memory: Range<usize>,
    table: usize,
    _handle: Handle,
    /// A debugger reads a private copy through its descriptor, which also keeps its name unique.
    _copy: Option<File>,
}

impl Library {
    /// Loads `compiled`, with variables of its own. `resolve` gives the value of each import.
    pub fn open(compiled: Compiled, resolve: impl Fn(&str) -> Option<usize>) -> Result<Self> {
        let (handle, copy) = match compiled.path.as_deref().and_then(open_once) {
            Some(handle) => (handle, None),
            None => open_copy(&compiled.bytes).map(|(handle, file)| (handle, Some(file)))?,
        };
        let table = find(&handle, ADDRESSES_SYMBOL)?;
        // SAFETY: the compiler defines this symbol as a C string.
        let json = unsafe { CStr::from_ptr(find(&handle, MANIFEST_SYMBOL)? as *const c_char) };
        let manifest: Manifest = serde_json::from_slice(json.to_bytes()).map_err(unloadable)?;
        let base = LoadedObject::at(table).ok_or_else(|| unloadable("it is not in memory"))?.base;
        let file = object::File::parse(&compiled.bytes[..]).map_err(unloadable)?;
        let text = file.section_by_name(".text").map_or((0, 0), |it| (it.address(), it.size()));
        let code = base + text.0 as usize..base + (text.0 + text.1) as usize;
        let end = file.segments().map(|it| it.address() + it.size()).max().unwrap_or(0);
        let (bytes, memory) = (Arc::new(compiled.bytes), base..base + end as usize);
        let library =
            Self { manifest, bytes, base, code, memory, table, _handle: handle, _copy: copy };
        library.bind_imports(resolve)?;
        Ok(library)
    }

    /// The address in one of the manifest's slots.
    pub fn address(&self, slot: usize) -> usize {
        // SAFETY: the compiler wrote the table and the manifest together.
        unsafe { (self.table as *const usize).add(slot).read() }
    }

    /// Those of `addresses` that are in its code, as its file has them.
    pub fn in_file(&self, addresses: &[usize]) -> Vec<usize> {
        addresses.iter().filter(|it| self.code.contains(it)).map(|it| it - self.base).collect()
    }

    /// The variables that it exports, and where they are.
    pub fn variables(&self) -> Vec<(&str, Range<usize>)> {
        let extent = |slot, bytes| self.address(slot)..self.address(slot) + bytes as usize;
        self.manifest.variables.iter().map(|it| (&*it.name, extent(it.slot, it.bytes))).collect()
    }

    fn bind_imports(&self, resolve: impl Fn(&str) -> Option<usize>) -> Result<()> {
        for import in &self.manifest.imports {
            let service = resolve(&import.name)
                .ok_or_else(|| unloadable(format_args!("it needs `{}`", import.name)))?;
            // SAFETY: an import is a writable pointer, and none of the library's code has run.
            unsafe { (self.address(import.slot) as *mut usize).write(service) };
        }
        Ok(())
    }
}

fn unloadable(cause: impl std::fmt::Display) -> Error {
    Error::Image(format!("cannot load the compiled image: {cause}"))
}

fn find(handle: &Handle, name: &CStr) -> Result<usize> {
    // SAFETY: only the symbol's address is taken.
    let symbol = unsafe { handle.get::<*const u8>(name.to_bytes_with_nul()) };
    symbol.map(|symbol| symbol.into_raw() as usize).map_err(unloadable)
}

fn open(path: &Path) -> Result<Handle, libloading::Error> {
    // SAFETY: the compiler leaves no initialisers in a library.
    unsafe { Handle::open(Some(path), RTLD_NOW | RTLD_LOCAL) }
}

/// Opens the cache's own file, which profilers can still read after the program has ended. The
/// loader would give a second opening the variables of the first.
fn open_once(path: &Path) -> Option<Handle> {
    static OPENED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let mut opened = lock(&OPENED);
    if opened.iter().any(|it| it == path) {
        return None;
    }
    opened.push(path.to_owned());
    drop(opened);
    open(path).ok()
}

fn open_copy(bytes: &[u8]) -> Result<(Handle, File)> {
    let file = memory_file(c"ferry-image", bytes).map_err(unloadable)?;
    // To a debugger, `/proc/self` is the debugger.
    let own = Path::new("/proc/self").read_link().unwrap_or(process::id().to_string().into());
    let path = Path::new("/proc").join(own).join("fd").join(file.as_raw_fd().to_string());
    Ok((open(&path).map_err(unloadable)?, file))
}
