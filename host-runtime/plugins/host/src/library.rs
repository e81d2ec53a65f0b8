//! An x86-64 image, loaded as a shared library from a file that exists only in memory.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;

use ferry_plugin::{
    DeviceAddr, Error, Global, HostAddr, Kernel, KernelHandle, KernelLimits, Module, Result,
};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol, SymbolKind};

use crate::damaged;
use crate::device_number::{self, Edit};

const ONE_THREAD: KernelLimits = KernelLimits {
    warp_size: 1,
    default_threads: 1,
    min_default_threads: 1,
    max_threads: 1,
    default_teams: 1,
    max_iterations_per_thread: None,
    max_teams: 1,
    max_dynamic_shared_bytes: u32::MAX,
};

pub struct Library {
    handle: HostAddr,
    /// Unlike `dlsym`, this knows sizes and never answers from a library that the image links.
    symbols: Symbols,
    /// Debuggers read the image through it.
    _file: File,
}

type Symbols = HashMap<Vec<u8>, Symbol>;

struct Symbol {
    is_code: bool,
    bytes: usize,
}

impl Library {
    /// Loads `image` for the device that the program knows by `number`.
    pub fn load(image: &[u8], number: usize) -> Result<Self> {
        let elf = ElfFile64::<Endianness>::parse(image).map_err(damaged)?;
        let (symbols, edit) = (symbols(&elf).map_err(damaged)?, device_number::edit(&elf, number)?);
        let (file, path) = store(image, edit).map_err(|cause| {
            Error::Driver(format!("cannot hand the x86-64 image to the dynamic loader: {cause}"))
        })?;
        // SAFETY: the image is the program's own code, which asked to be loaded.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if handle.is_null() {
            // SAFETY: after a failure `dlerror` gives this thread a C string.
            let cause = unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy();
            let cause =
                cause.strip_prefix(&format!("{}: ", path.to_string_lossy())).unwrap_or(&cause);
            return Err(Error::Image(format!("cannot load the x86-64 image: {cause}")));
        }
        Ok(Self { handle: HostAddr::of(handle), symbols, _file: file })
    }

    fn find(&self, name: &CStr, is_code: bool) -> Option<(HostAddr, usize)> {
        let symbol = self.symbols.get(name.to_bytes()).filter(|found| found.is_code == is_code)?;
        // SAFETY: the library is open, and `name` is a C string.
        let address = HostAddr::of(unsafe { libc::dlsym(self.handle.as_ptr(), name.as_ptr()) });
        (!address.is_null()).then_some((address, symbol.bytes))
    }
}

fn symbols(elf: &ElfFile64<'_, Endianness>) -> object::Result<Symbols> {
    let defined = elf.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
    defined
        .map(|symbol| {
            let (is_code, bytes) = (symbol.kind() == SymbolKind::Text, symbol.size() as usize);
            Ok((symbol.name_bytes()?.to_vec(), Symbol { is_code, bytes }))
        })
        .collect()
}

/// A file that holds `image`, and a path to it that no loaded library has.
fn store(image: &[u8], edit: Option<Edit>) -> io::Result<(File, CString)> {
    // SAFETY: the name is a C string.
    let mut file = match unsafe { libc::memfd_create(c"ferry-image".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => return Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    file.write_all(image)?;
    edit.iter().try_for_each(|edit| file.write_all_at(&edit.bytes, edit.offset))?;
    // A debugger would take `/proc/self` to mean itself.
    let process = fs::read_link("/proc/self")?;
    let mut taken = Vec::new();
    loop {
        let path = CString::new(format!("/proc/{}/fd/{}", process.display(), file.as_raw_fd()))?;
        // The loader matches by name, and an image that could not be unloaded still has its old one.
        // SAFETY: with `RTLD_NOLOAD` no code is loaded.
        let namesake = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        if namesake.is_null() {
            return Ok((file, path));
        }
        // SAFETY: this gives back the reference that was just taken.
        unsafe { libc::dlclose(namesake) };
        let renumbered = file.try_clone()?;
        taken.push(std::mem::replace(&mut file, renumbered));
    }
}

impl Module for Library {
    fn kernel(&self, name: &CStr) -> Result<Option<Kernel>> {
        let kernel = |(address, _): (HostAddr, usize)| Kernel {
            handle: KernelHandle(address.0),
            limits: ONE_THREAD,
        };
        Ok(self.find(name, true).map(kernel))
    }

    fn global(&self, name: &CStr) -> Result<Option<Global>> {
        let global = |(address, bytes)| Global { address: DeviceAddr::shared(address), bytes };
        Ok(self.find(name, false).map(global))
    }

    /// The dynamic loader has run them.
    fn run_constructors(&self) -> Result<()> {
        Ok(())
    }

    /// The dynamic loader will run them.
    fn run_destructors(&self) -> Result<()> {
        Ok(())
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and a module outlives the work that uses it.
        unsafe { libc::dlclose(self.handle.as_ptr::<c_void>()) };
    }
}
