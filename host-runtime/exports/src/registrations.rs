//! The libraries that have registered, by their descriptors.
//!
//! A library unregisters itself before its own destructors run, and cannot tell `dlclose` from
//! `exit`. So it is only retired then, and forgotten once the loader has really let go of it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use ferry_os::lock;
use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{EntryKind, Library, Runtime};

use crate::loader::Object;

struct Registration {
    descriptor: HostAddr,
    object: Option<Object>,
    library: Arc<Library>,
    is_retired: bool,
}

/// Never held across a call to the dynamic loader, whose lock a library's constructor holds.
static REGISTRATIONS: Mutex<Vec<Registration>> = Mutex::new(Vec::new());
static ANY_RETIRED: AtomicBool = AtomicBool::new(false);

pub fn add(descriptor: HostAddr, library: Arc<Library>) {
    let object = Object::holding(descriptor);
    // A library that is opened again often lands where it was, and looks as if it never left.
    forget(|old| old.descriptor == descriptor || (object.is_some() && old.object == object));
    lock(&REGISTRATIONS).push(Registration { descriptor, object, library, is_retired: false });
}

/// The host's address for each kernel of the libraries that have not unregistered.
pub fn kernels() -> Vec<HostAddr> {
    let registrations = lock(&REGISTRATIONS);
    let entries =
        registrations.iter().filter(|it| !it.is_retired).flat_map(|it| it.library.entries());
    entries.filter(|it| it.kind == EntryKind::Kernel).map(|it| it.host).collect()
}

/// A library that has just unregistered.
pub struct Retired {
    pub library: Arc<Library>,
    /// Whether it is the program itself, so that the process is ending.
    pub is_program: bool,
    /// Whether all the others have unregistered too.
    pub is_last: bool,
}

pub fn retire(descriptor: HostAddr) -> Option<Retired> {
    let mut registrations = lock(&REGISTRATIONS);
    let registration = registrations.iter_mut().find(|it| it.descriptor == descriptor)?;
    registration.is_retired = true;
    ANY_RETIRED.store(true, Ordering::Release);
    Some(Retired {
        library: Arc::clone(&registration.library),
        is_program: registration.object.is_some_and(|object| object.is_program),
        is_last: registrations.iter().all(|it| it.is_retired),
    })
}

/// Forgets the libraries that the loader has let go of, whose addresses may now be anything's.
#[inline]
pub fn forget_closed_libraries() {
    #[cold]
    fn sweep() {
        let retired = |it: &Registration| it.is_retired.then_some((it.descriptor, it.object));
        let mut closed: Vec<_> = lock(&REGISTRATIONS).iter().filter_map(retired).collect();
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
    let mut registrations = lock(&REGISTRATIONS);
    let gone: Vec<_> = registrations.extract_if(.., |it| it.is_retired && chosen(it)).collect();
    ANY_RETIRED.store(registrations.iter().any(|it| it.is_retired), Ordering::Release);
    drop(registrations);
    gone.iter().for_each(|it| Runtime::get().unload(&it.library));
}
