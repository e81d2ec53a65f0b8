//! Registers a record's code with the runtime, and finds it a device.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use ferry_runtime::abi::registration::Requires;
use ferry_runtime::plugin::{Architecture, HostAddr, Image, Plugin};
use ferry_runtime::{Device, Entry, EntryKind, ImageBytes, Library, PluginKind, Runtime};

use crate::format::Part;
use crate::{Error, Record, Result, statics};

/// A registered library of one kernel.
pub struct Loaded {
    library: Arc<Library>,
    images: Vec<Arc<[u8]>>,
    /// Stand in for the host's copies of the kernel and the globals, and are never touched.
    host: Vec<Vec<u8>>,
}

impl Loaded {
    /// # Safety
    /// The record's code is sound to run.
    pub unsafe fn new(record: &Record, load_bitcode: bool) -> Result<Self> {
        let mut images: Vec<Arc<[u8]>> = Vec::new();
        if !load_bitcode {
            images.push(record.image(Part::Image)?.into());
        }
        // The runtime turns to bitcode only where the native code will not do.
        if load_bitcode || record.has_bitcode() {
            images.push(record.image(Part::Bitcode)?.into());
        }
        if identify(&images).any(|image| image.architecture == Architecture::X86_64) {
            open_libomp()?;
        }
        let sizes = record.description().globals.iter().map(|global| global.bytes);
        let host = [1].into_iter().chain(sizes).map(stand_in).collect::<Result<Vec<_>>>()?;
        let owned = images.iter().cloned().map(ImageBytes::Owned).collect();
        let library = Arc::new(Library::new(owned, entries(record, &host), Requires::empty()));
        let loaded = Self { library, images, host };
        // SAFETY: `host` lives until the library is unloaded, and the caller vouches for the code.
        unsafe { Runtime::get().register(&loaded.library) }.map_err(|cause| {
            let help = match record.has_bitcode() {
                true => "",
                false => "\nhelp: a record holds bitcode only if its program did",
            };
            Error::Activation(format!("{cause}{help}"))
        })?;
        Ok(loaded)
    }

    /// What the runtime knows the kernel by.
    pub fn key(&self) -> HostAddr {
        HostAddr::of(self.host[0].as_ptr())
    }

    /// The names of the `static` variables of its code.
    pub fn statics(&self) -> Vec<String> {
        self.images.last().map(|code| statics::names(code)).unwrap_or_default()
    }

    /// The device at `wanted` of its plugin; or else at `recorded`, or else the first.
    pub fn device(&self, wanted: Option<usize>, recorded: usize) -> Result<&'static Device> {
        let accepts = |device: &&Device| {
            let accepts = |plugin: &dyn Plugin| {
                identify(&self.images).any(|image| plugin.accepts(device.index(), &image).is_ok())
            };
            device.kind().plugin().is_ok_and(accepts)
        };
        let mut devices: Vec<_> = Runtime::get().devices().filter(accepts).collect();
        devices.sort_by_key(|device| device.kind() == PluginKind::Vgpu);
        let at = |index| devices.iter().find(|device| device.index() == index);
        let found = wanted.map_or_else(|| at(recorded).or(devices.first()), at);
        found.copied().ok_or_else(|| {
            let others = devices.iter().map(|it| format!("{} {}", it.kind(), it.index()));
            Error::Activation(format!(
                "there is no device {} that can run the kernel\nhelp: these can: {}",
                wanted.unwrap_or(recorded),
                Vec::from_iter(others).join(", ")
            ))
        })
    }
}

impl Drop for Loaded {
    /// Destructors are not run: the globals are those of the middle of a run.
    fn drop(&mut self) {
        Runtime::get().unload(&self.library);
    }
}

/// Host addresses for a global whose size comes from a file.
fn stand_in(bytes: usize) -> Result<Vec<u8>> {
    let mut room = Vec::new();
    room.try_reserve_exact(bytes).map_err(|_| {
        Error::Activation(format!(
            "a global has {bytes} bytes, which is more than this machine has"
        ))
    })?;
    Ok(room)
}

fn identify(images: &[Arc<[u8]>]) -> impl Iterator<Item = Image<'_>> {
    images.iter().filter_map(|bytes| Image::identify(bytes).ok())
}

fn entries(record: &Record, host: &[Vec<u8>]) -> Vec<Entry> {
    let about = record.description();
    // Opening the record has checked that no name holds a NUL.
    let symbol = |name: &str| CString::new(name).unwrap_or_default();
    let globals = record.saved().filter(|saved| !saved.is_static);
    let globals = globals.map(|it| (it.symbol.to_owned(), EntryKind::Variable(it.about.bytes)));
    let own = [(symbol(&about.kernel), EntryKind::Kernel)].into_iter().chain(globals).zip(host);
    let own =
        own.map(|((name, kind), host)| Entry { name, host: HostAddr::of(host.as_ptr()), kind });
    // Memory holds the recorded program's addresses for these, which are only ever looked up.
    let indirect = about.indirect.iter().map(|entry| Entry {
        name: symbol(&entry.name),
        host: entry.host_address,
        kind: entry.table_size.map_or(EntryKind::IndirectFunction, EntryKind::VirtualTable),
    });
    own.chain(indirect).collect()
}

/// An x86-64 kernel makes its teams and threads through libomp, which its program had loaded.
fn open_libomp() -> Result<()> {
    // SAFETY: the name is a C string.
    if !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__kmpc_fork_call".as_ptr()) }.is_null() {
        return Ok(());
    }
    let path = ferry_toolchain::llvm::libomp().map_err(|it| Error::Activation(it.to_string()))?;
    let path = CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
    // SAFETY: libomp is sound to load into any process, and is never closed.
    if unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) }.is_null() {
        // SAFETY: after a failure `dlerror` gives this thread a C string.
        let cause = unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy();
        return Err(Error::Activation(format!("cannot load libomp: {cause}")));
    }
    Ok(())
}
