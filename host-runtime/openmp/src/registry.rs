//! The libraries of the process.

use std::ffi::CString;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use ferry_plugin::HostAddr;

use crate::stream::Stream;
use crate::{Error, Kernel, Library, Result, lock};

/// Never held across a call to the dynamic loader.
static LIBRARIES: Mutex<Vec<Arc<Library>>> = Mutex::new(Vec::new());
static GENERATION: AtomicU64 = AtomicU64::new(0);

pub fn add(library: &Arc<Library>) {
    lock(&LIBRARIES).push(Arc::clone(library));
    GENERATION.fetch_add(1, Ordering::Release);
}

pub fn remove(library: &Arc<Library>) {
    lock(&LIBRARIES).retain(|other| !Arc::ptr_eq(other, library));
    GENERATION.fetch_add(1, Ordering::Release);
}

pub fn all() -> Vec<Arc<Library>> {
    lock(&LIBRARIES).clone()
}

/// Changes with the set of libraries.
#[inline]
pub fn generation() -> u64 {
    GENERATION.load(Ordering::Acquire)
}

/// The library and symbol of the kernel that the host knows as `key`.
pub fn find_kernel(key: HostAddr) -> Option<(Arc<Library>, CString)> {
    let libraries = lock(&LIBRARIES);
    libraries.iter().find_map(|it| it.kernel_name(key).map(|symbol| (Arc::clone(it), symbol)))
}

/// That kernel on the device of `stream`, loading its library if need be.
#[cold]
pub fn load_kernel(key: HostAddr, stream: &mut Stream) -> Result<Kernel> {
    let (library, symbol) = find_kernel(key).ok_or_else(|| {
        Error::Request(format!(
            "no registered library has the kernel at {key}\n\
             help: link with the same offload flags that the files were compiled with"
        ))
    })?;
    Kernel::new(library.load(stream)?, &symbol, stream)
}
