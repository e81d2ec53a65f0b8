//! Libraries coming and going, and the start and end of the process.
//!
//! A library unregisters itself before its own destructors run, and cannot tell `dlclose` from
//! `exit`. So it is only retired then, and forgotten once the loader has really let go of it.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use ferry_runtime::abi::registration::{BinaryDescriptor, Requires};
use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{Library, Runtime};
use ferry_settings::stderr;

use crate::libomp::{self, Policy};
use crate::{compiler, fatal, gate, tools};

/// Time for threads that are in a call to libomp to leave it, before its destructor runs.
const EXIT_PATIENCE: Duration = Duration::from_millis(100);

struct Registration {
    descriptor: HostAddr,
    object: Option<Object>,
    library: Arc<Library>,
    is_retired: bool,
}

/// Never held across a call to the dynamic loader, whose lock a library's constructor holds.
static REGISTRATIONS: Mutex<Vec<Registration>> = Mutex::new(Vec::new());
static STARTED: Once = Once::new();
static ANY_RETIRED: AtomicBool = AtomicBool::new(false);

fn registrations() -> MutexGuard<'static, Vec<Registration>> {
    REGISTRATIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Prepares the process for its first library or directive.
fn start() {
    STARTED.call_once(|| {
        libomp::policy();
        gate::guard_forks();
        tools::attach_from_environment();
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_register_lib(descriptor: *const BinaryDescriptor) {
    gate::enter(|| {
        start();
        // SAFETY: a descriptor is a constant of the calling library.
        let Some(contents) = (unsafe { descriptor.as_ref() }) else { return };
        if libomp::policy() == Policy::Disabled {
            return;
        }
        let descriptor = HostAddr::of(descriptor);
        let object = Object::holding(descriptor);
        // A library that is opened again often lands where it was, and looks as if it never left.
        forget(|old| old.descriptor == descriptor || (object.is_some() && old.object == object));

        // SAFETY: the library stays mapped until it has unregistered.
        let library = unsafe { compiler::read_library(contents) };
        let library = Arc::new(library.unwrap_or_else(|error| fatal::abort(error)));
        let kept = Arc::clone(&library);
        registrations().push(Registration { descriptor, object, library: kept, is_retired: false });
        let runtime = Runtime::get();
        // SAFETY: the entries are the program's own, and are unloaded once it lets go of them.
        match unsafe { runtime.register(&library) } {
            Ok(()) => {}
            Err(_) if contents.image_count == 0 => {}
            Err(error) if runtime.device_count() > 0 => stderr::warn(error),
            Err(error) if runtime.forced_plugin().is_some() => fatal::abort(error),
            Err(error) if libomp::policy() == Policy::Mandatory => stderr::warn(error),
            Err(error) => {
                stderr::warn(format_args!("target regions will run on the host: {error}"))
            }
        }
        ferry_ompt::announce_devices();
    });
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_unregister_lib(descriptor: *const BinaryDescriptor) {
    if gate::is_broken() {
        return;
    }
    gate::enter(|| {
        let mut registrations = registrations();
        let is_it = |it: &&mut Registration| it.descriptor == HostAddr::of(descriptor);
        let Some(registration) = registrations.iter_mut().find(is_it) else { return };
        registration.is_retired = true;
        ANY_RETIRED.store(true, Ordering::Release);
        let (library, object) = (Arc::clone(&registration.library), registration.object);
        let is_last = registrations.iter().all(|it| it.is_retired);
        drop(registrations);
        if object.is_some_and(|object| object.is_program) {
            fatal::claim_ending();
            gate::wait_until_alone(EXIT_PATIENCE);
        }
        if let Err(error) = Runtime::get().retire(&library) {
            fatal::abort(error);
        }
        if is_last {
            ferry_ompt::retire_devices();
        }
    });
}

/// Forgets the libraries that the loader has let go of, whose addresses may now be anything's.
#[inline]
pub fn forget_closed_libraries() {
    #[cold]
    fn sweep() {
        let retired = |it: &Registration| it.is_retired.then_some((it.descriptor, it.object));
        let mut closed: Vec<_> = registrations().iter().filter_map(retired).collect();
        // A descriptor that is part of no object belongs to a program that made it by hand.
        closed.retain(|&(at, object)| object.is_none() || Object::holding(at) != object);
        if !closed.is_empty() {
            forget(|it| closed.contains(&(it.descriptor, it.object)));
        }
    }

    if ANY_RETIRED.load(Ordering::Acquire) {
        sweep();
    }
}

/// Unloads the retired libraries that are `chosen`.
fn forget(chosen: impl Fn(&Registration) -> bool) {
    let mut registrations = registrations();
    let gone: Vec<_> = registrations.extract_if(.., |it| it.is_retired && chosen(it)).collect();
    ANY_RETIRED.store(registrations.iter().any(|it| it.is_retired), Ordering::Release);
    drop(registrations);
    gone.iter().for_each(|it| Runtime::get().unload(&it.library));
}

/// A program or shared library, as the loader has mapped it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Object {
    base: u64,
    name_hash: u64,
    is_program: bool,
}

impl Object {
    fn holding(address: HostAddr) -> Option<Self> {
        struct Search(u64, Option<Object>);

        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            data: *mut c_void,
        ) -> c_int {
            use std::hash::BuildHasher;
            // SAFETY: the loader describes one object, and `data` is the search below.
            let (info, Search(address, found)) = unsafe { (&*info, &mut *data.cast::<Search>()) };
            // SAFETY: it has that many program headers, and its name is a C string.
            let (segments, name) = unsafe {
                (
                    compiler::slice(info.dlpi_phdr, info.dlpi_phnum.into()),
                    std::ffi::CStr::from_ptr(info.dlpi_name),
                )
            };
            let offset = address.wrapping_sub(info.dlpi_addr);
            let holds = |it: &libc::Elf64_Phdr| offset.wrapping_sub(it.p_vaddr) < it.p_memsz;
            if segments.iter().filter(|it| it.p_type == libc::PT_LOAD).any(holds) {
                let name_hash = rustc_hash::FxBuildHasher.hash_one(name);
                *found =
                    Some(Object { base: info.dlpi_addr, name_hash, is_program: name.is_empty() });
            }
            found.is_some().into()
        }

        let mut search = Search(address.0 as u64, None);
        // SAFETY: `visit` expects just this.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }
}

/// Older compilers call this; newer ones add an entry.
#[unsafe(no_mangle)]
extern "C" fn __tgt_register_requires(flags: i64) {
    gate::enter(|| Runtime::get().require(Requires::from_bits_truncate(flags.cast_unsigned())));
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init() {
    gate::enter(start);
}

/// Nothing is torn down before the process ends, since destructors may still offload.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_deinit() {}

/// Numbers and starts every real device, whether or not a library has code for it.
#[unsafe(no_mangle)]
extern "C" fn __tgt_init_all_rtls() {
    gate::enter(|| {
        start();
        if libomp::policy() != Policy::Disabled {
            fatal::report("__tgt_init_all_rtls", Runtime::get().start_all_devices());
        }
    });
}

/// Runs after the destructors of the program and of every library that links us.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_END: extern "C" fn() = {
    extern "C" fn shut_down() {
        if STARTED.is_completed() && !gate::is_broken() {
            fatal::claim_ending();
            gate::enter(|| Runtime::get().shut_down(false));
        }
    }
    shut_down
};
