//! The kernels of a module, and the handles that stand for them.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::{Arc, Mutex};

use ferry_plugin::{Error, Grid, Kernel, KernelHandle, KernelLimits, Launch, LaunchId, Result};

use crate::{Stream, lock};

/// The grids that launches get on a card, if the program does not say. They are LLVM's, so that a
/// program gets the same grid under either runtime.
pub mod default_grid {
    /// The threads of a team on NVIDIA's cards.
    pub const NVIDIA_THREADS: u32 = 128;
    /// The most teams there.
    pub const NVIDIA_TEAMS: u32 = 3200;
    /// The threads of a team on AMD's cards.
    pub const AMD_THREADS: u32 = 256;
    /// The most teams there, for each compute unit.
    pub const AMD_TEAMS_PER_UNIT: u32 = 4;
    /// The fewest threads of a team, for a short loop.
    pub const FEWEST_THREADS: u32 = 32;
}

/// What a [`KernelHandle`] points at.
pub(crate) struct Entry<K> {
    pub(crate) name: Arc<str>,
    pub(crate) kernel: K,
    limits: KernelLimits,
}

impl<K> Entry<K> {
    /// # Safety
    /// `handle` came from a `KernelTable<K>` that outlives `'a`.
    pub(crate) unsafe fn of<'a>(handle: KernelHandle) -> &'a Self {
        // SAFETY: the table keeps each entry at one address, and never changes or removes it.
        unsafe { &*ptr::with_exposed_provenance(handle.0) }
    }
}

/// Owns what a plugin knows of each kernel that has been asked for.
pub struct KernelTable<K>(Mutex<HashMap<CString, Arc<Entry<K>>>>);

impl<K> Default for KernelTable<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K> KernelTable<K> {
    /// The kernel called `name`. The first time, `find` asks the driver for it.
    pub fn get(
        &self,
        name: &CStr,
        find: impl FnOnce() -> Result<Option<(K, KernelLimits)>>,
    ) -> Result<Option<Kernel>> {
        let mut entries = lock(&self.0);
        if !entries.contains_key(name) {
            let Some((kernel, limits)) = find()? else { return Ok(None) };
            let entry = Entry { name: name.to_string_lossy().into(), kernel, limits };
            entries.insert(name.to_owned(), Arc::new(entry));
        }
        let entry = &entries[name];
        let handle = KernelHandle(Arc::as_ptr(entry).expose_provenance());
        Ok(Some(Kernel { handle, limits: entry.limits }))
    }
}

/// `limits` with no default above its maximum, which the registers of a kernel may have lowered.
pub fn clamp_defaults(limits: KernelLimits) -> KernelLimits {
    KernelLimits {
        default_threads: limits.default_threads.min(limits.max_threads),
        min_default_threads: limits.min_default_threads.min(limits.max_threads),
        default_teams: limits.default_teams.clamp(1, limits.max_teams.max(1)),
        ..limits
    }
}

/// The arguments of `launch` for a kernel whose parameters take `bytes`.
pub fn arguments<'a>(launch: &Launch<'a>, bytes: usize) -> Result<&'a [u8]> {
    launch.arguments.get(..bytes).ok_or_else(|| {
        Error::Image(format!(
            "the kernel takes {bytes} bytes of arguments, and the program gives it {}\n\
             help: build the host and device code together, with one compiler",
            launch.arguments.len()
        ))
    })
}

/// Runs `kernel` on one thread and waits for it, as constructors and destructors are run.
///
/// # Safety
/// The kernel takes no arguments, and its module is on the stream's device.
pub unsafe fn run_alone<S: Stream>(stream: &mut S, kernel: &S::Kernel) -> Result<()> {
    let grid = Grid::linear(1, 1);
    let launch = Launch {
        id: LaunchId::INTERNAL,
        kernel: KernelHandle(0),
        grid,
        dynamic_shared_bytes: 0,
        arguments: &[],
    };
    // SAFETY: the caller vouches for the kernel, and borrows it until it has finished.
    unsafe { stream.launch(kernel, &launch) }?;
    stream.wait()
}
