//! The device code that objects register, and its variables.

use std::ffi::{CStr, CString};
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use ferry_core::{Device, Entry, EntryKind, ImageBytes, Language, Lease, Library};
use ferry_core::{LoadedImage, Stream};
use ferry_os::lock;
use ferry_runtime::abi::kernel_language::{EmbeddedImage, HostSymbol, MANAGED_SUFFIX};
use ferry_runtime::abi::registration::Requires;
use ferry_runtime::mapping::{SourceLocation, Variable};
use ferry_runtime::plugin::{DeviceAddr, Global, HostAddr, MemoryKind};

use super::{Call, Out, Outcome, Status, devices, status, streams};
use crate::{fatal, fork, gate, lifetime};

/// The device code of one object, or of all that one device link has joined.
struct Unit {
    /// The address of its list of images.
    key: HostAddr,
    images: Vec<(ImageBytes, String)>,
    entries: Vec<Entry>,
    managed: Vec<Managed>,
    /// Made by the first call after its objects have registered.
    library: Option<Arc<Library>>,
}

/// A managed variable. Code on both sides reaches it through a pointer.
#[derive(Clone)]
struct Managed {
    name: CString,
    bytes: usize,
    host_pointer: HostAddr,
}

static UNITS: Mutex<Vec<Unit>> = Mutex::new(Vec::new());
static IS_ANY_PENDING: AtomicBool = AtomicBool::new(false);

impl Managed {
    fn address(&self) -> DeviceAddr {
        // SAFETY: the pointer is a variable of a registered object.
        unsafe { self.host_pointer.as_ptr::<DeviceAddr>().read() }
    }
}

struct ManagedVariables(Vec<Managed>);

impl Language for ManagedVariables {
    /// The first image to be loaded gives each variable its memory and its first value.
    fn on_load(&self, image: &LoadedImage, stream: &mut Stream) -> ferry_core::Result<()> {
        for managed in &self.0 {
            let name = managed.name.to_string_lossy();
            if managed.address().is_null() {
                let variable = Variable::intern(&name, SourceLocation::UNKNOWN);
                let address =
                    stream.allocate_explicit(managed.bytes, MemoryKind::Shared, variable)?;
                let first = image.read_constant(&managed.name)?.unwrap_or_default();
                // SAFETY: the host reaches the new block, and the pointer is its own variable.
                unsafe {
                    let bytes = first.len().min(managed.bytes);
                    address.on_host().as_ptr::<u8>().copy_from(first.as_ptr(), bytes);
                    managed.host_pointer.as_ptr::<DeviceAddr>().write(address);
                }
            }
            let pointer = CString::new(format!("{name}{MANAGED_SUFFIX}")).unwrap_or_default();
            if let Some(pointer) = image.module().global(&pointer)? {
                // SAFETY: both are pointers, and no kernel has run.
                unsafe { stream.poke(pointer.address, managed.host_pointer, size_of::<u64>())? };
            }
        }
        Ok(())
    }
}

#[unsafe(export_name = "__ferry_cudart___ferry_register_kernels")]
unsafe extern "C" fn register(
    images: *const EmbeddedImage,
    symbols: *const HostSymbol,
    count: usize,
) {
    gate::enter(|| {
        lifetime::start();
        let (key, mut units) = (HostAddr::of(images), lock(&UNITS));
        if !units.iter().any(|it| it.key == key) {
            // SAFETY: the list ends with a null start, and all is constant until its object has gone.
            let images = unsafe {
                let all =
                    (0..).map(|index| *images.add(index)).take_while(|it| !it.start.is_null());
                Vec::from_iter(all.map(|it| {
                    let processor = CStr::from_ptr(it.processor).to_string_lossy().into_owned();
                    (ImageBytes::Mapped(slice::from_raw_parts(it.start, it.bytes)), processor)
                }))
            };
            let (entries, managed, library) = Default::default();
            units.push(Unit { key, images, entries, managed, library });
        }
        let Some(unit) = units.iter_mut().find(|it| it.key == key) else { return };
        // SAFETY: the object has that many symbols.
        let symbols = unsafe { slice::from_raw_parts(symbols, count) };
        for &HostSymbol { host, name, bytes, is_managed } in symbols {
            // SAFETY: a symbol's name is a C string.
            let (name, host) = (unsafe { CStr::from_ptr(name) }.to_owned(), HostAddr::of(host));
            match (bytes, is_managed) {
                (0, 0) => unit.entries.push(Entry { name, host, kind: EntryKind::Kernel }),
                (_, 0) => unit.entries.push(Entry { name, host, kind: EntryKind::Variable(bytes) }),
                _ => unit.managed.push(Managed { name, bytes, host_pointer: host }),
            }
        }
        IS_ANY_PENDING.store(true, Ordering::Release);
    });
}

/// Hands the core each unit that it does not have.
pub fn register_pending() -> Outcome {
    if !IS_ANY_PENDING.load(Ordering::Acquire) {
        return Ok(());
    }
    let (mut units, mut outcome) = (lock(&UNITS), Ok(()));
    for unit in units.iter_mut().filter(|it| it.library.is_none()) {
        let images = unit.images.iter().map(|it| it.0.clone()).collect();
        let library = Arc::new(Library::new(images, unit.entries.clone(), Requires::empty()));
        let language = Box::leak(Box::new(ManagedVariables(unit.managed.clone())));
        // SAFETY: the entries are the program's own, and are unloaded before its object goes.
        outcome =
            outcome.and(unsafe { ferry_core::register(unit.library.insert(library), language) });
    }
    IS_ANY_PENDING.store(false, Ordering::Release);
    drop(units);
    Ok(outcome?)
}

/// The host's code cannot ask for a managed variable, so its memory must be there from the start.
#[unsafe(export_name = "__ferry_cudart___ferry_allocate_managed")]
extern "C" fn allocate_managed() {
    let load_all = || -> Outcome {
        register_pending()?;
        for library in libraries(|unit| unit.managed.iter().any(|it| it.address().is_null())) {
            let device = Device::all().find(|it| library.runs_on(it)).ok_or(Status::NO_DEVICE)?;
            library.load(&mut *Lease::take(device)?)?;
        }
        Ok(())
    };
    if gate::enter(load_all).is_err() {
        fatal::abort("the program's `__managed__` variables have no memory");
    }
}

#[unsafe(export_name = "__ferry_cudart___ferry_unregister_kernels")]
extern "C" fn unregister(images: *const EmbeddedImage) {
    if fork::is_broken() {
        return;
    }
    gate::enter(|| {
        let unit = lock(&UNITS).extract_if(.., |it| it.key == HostAddr::of(images)).next();
        let Some(library) = unit.and_then(|it| it.library) else { return };
        // What a kernel prints appears once something waits for it.
        Device::all().for_each(|device| _ = streams::drain(device));
        status::report_unread();
        ferry_core::unload(&library);
    });
}

fn libraries(is_wanted: impl Fn(&Unit) -> bool) -> Vec<Arc<Library>> {
    lock(&UNITS).iter().filter(|it| is_wanted(it)).filter_map(|it| it.library.clone()).collect()
}

/// Gives the variables on `device` their first values again.
///
/// # Safety
/// No kernel is running there.
pub unsafe fn reset(device: &Device) {
    // SAFETY: the same contract.
    libraries(|_| true).iter().for_each(|it| unsafe { ferry_core::reset(it, device) });
}

/// The first GPU that the program was built for, of those whose names start with `family`.
pub fn processor(family: &str) -> Option<String> {
    let units = lock(&UNITS);
    units
        .iter()
        .flat_map(|it| &it.images)
        .map(|it| &it.1)
        .find(|it| it.starts_with(family))
        .cloned()
}

/// The variable that the host knows as `symbol`, on the current device.
pub fn variable(call: Call, symbol: HostAddr) -> Outcome<Global> {
    let device = devices::current(call)?;
    let is_it = |it: &Managed| it.address().on_host() == symbol;
    if let Some(it) = lock(&UNITS).iter().flat_map(|it| &it.managed).find(|it| is_it(it)) {
        return Ok(Global { address: it.address(), bytes: it.bytes });
    }
    let has_it = |unit: &Unit| unit.entries.iter().any(|it| it.host == symbol);
    let library = libraries(has_it).pop().ok_or(Status::INVALID_SYMBOL)?;
    let image = library.load(&mut *Lease::take(device)?)?;
    let global = image.globals().iter().find(|it| it.host.begin == symbol);
    let global = global.ok_or(Status::INVALID_SYMBOL)?;
    Ok(Global { address: global.device, bytes: global.host.bytes() })
}

/// The variable on `device` that holds `address`.
pub fn variable_holding(device: &Device, address: DeviceAddr) -> Option<Global> {
    let images = libraries(|_| true).into_iter().flat_map(|it| it.loaded_images());
    let mut on_device = images.filter(|it| std::ptr::eq(it.device(), device));
    on_device.find_map(|image| {
        let mut all =
            image.globals().iter().map(|it| Global { address: it.device, bytes: it.host.bytes() });
        all.find(|it| (it.address..it.address + it.bytes).contains(&address))
    })
}

calls! {
    [cudaGetSymbolAddress hipGetSymbolAddress]
    fn get_symbol_address(call, address: Out<DeviceAddr>, symbol: HostAddr) {
        address.set(variable(call, symbol)?.address)
    }

    [cudaGetSymbolSize hipGetSymbolSize]
    fn get_symbol_size(call, bytes: Out<usize>, symbol: HostAddr) {
        bytes.set(variable(call, symbol)?.bytes)
    }
}
