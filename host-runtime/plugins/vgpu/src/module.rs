//! An image loaded on one device, and its kernels.

use std::collections::HashMap;
use std::ffi::CStr;
use std::mem;
use std::sync::Arc;

use ferry_plugin::{
    DeviceAddr, Error, Global, Grid, Image, Kernel, KernelHandle, KernelLimits, Launch, Module,
    Result,
};

use crate::compile::compile;
use crate::device::Machine;
use crate::library::Library;
use crate::manifest::{CONSTRUCTORS, DESTRUCTORS, KernelEntry};
use crate::registers::EntryPoint;
use crate::{monitor, run};

/// Enough to even out teams that take different times.
const TEAMS_PER_CORE: u32 = 4;
/// Programs written for GPUs take it for granted that there are many.
const FEWEST_DEFAULT_TEAMS: u32 = 17;
/// The default team of a kernel that never synchronises. Its threads cost next to nothing, so each
/// takes one iteration of a loop, and together they walk through memory in order.
const LOOPED_THREADS: u32 = 256;

pub struct LoadedImage {
    kernels: HashMap<String, Arc<LoadedKernel>>,
    variables: HashMap<String, Global>,
    _library: Arc<Library>,
}

pub struct LoadedKernel {
    pub about: KernelEntry,
    pub entry: EntryPoint,
    pub library: Arc<Library>,
    pub machine: Arc<Machine>,
}

impl LoadedImage {
    pub fn load(machine: &Arc<Machine>, image: &Image<'_>) -> Result<Self> {
        let monitors = monitor::installed();
        let library = Arc::new(Library::open(compile(image, &monitors)?, monitors)?);
        let kernels = library.manifest.kernels.iter().map(|about| {
            // SAFETY: a kernel's slot holds its entry point.
            let entry = unsafe { mem::transmute::<usize, EntryPoint>(library.address(about.slot)) };
            let (library, machine) = (Arc::clone(&library), Arc::clone(machine));
            let kernel = LoadedKernel { about: about.clone(), entry, library, machine };
            (about.name.clone(), Arc::new(kernel))
        });
        let variables = library.manifest.variables.iter().map(|variable| {
            let address = DeviceAddr(library.address(variable.slot) as u64);
            (variable.name.clone(), Global { address, bytes: variable.bytes as usize })
        });
        Ok(Self { kernels: kernels.collect(), variables: variables.collect(), _library: library })
    }

    fn run_alone(&self, name: &str) -> Result<()> {
        let Some(kernel) = self.kernels.get(name) else { return Ok(()) };
        let grid = Grid::linear(1, 1);
        let launch =
            Launch { kernel: kernel.handle(), grid, dynamic_shared_bytes: 0, arguments: &[] };
        // SAFETY: the kernels for constructors and destructors take no arguments.
        unsafe { run::launch(Arc::clone(kernel), &launch) }
    }
}

impl Module for LoadedImage {
    fn kernel(&self, name: &CStr) -> Result<Option<Kernel>> {
        let Some(kernel) = self.kernels.get(&*name.to_string_lossy()) else { return Ok(None) };
        Ok(Some(Kernel { handle: kernel.handle(), limits: kernel.limits()? }))
    }

    fn global(&self, name: &CStr) -> Result<Option<Global>> {
        Ok(self.variables.get(&*name.to_string_lossy()).copied())
    }

    fn run_constructors(&self) -> Result<()> {
        self.run_alone(CONSTRUCTORS)
    }

    fn run_destructors(&self) -> Result<()> {
        self.run_alone(DESTRUCTORS)
    }
}

impl LoadedKernel {
    fn handle(self: &Arc<Self>) -> KernelHandle {
        KernelHandle(Arc::as_ptr(self) as usize)
    }

    /// # Safety
    /// `handle` came from a [`LoadedImage`] that is still live.
    pub unsafe fn of(handle: KernelHandle) -> Arc<Self> {
        // SAFETY: the handle is the pointer of an `Arc` that the image holds.
        unsafe {
            Arc::increment_strong_count(handle.0 as *const Self);
            Arc::from_raw(handle.0 as *const Self)
        }
    }

    fn limits(&self) -> Result<KernelLimits> {
        let (card, about) = (&self.library.manifest.card, &self.about);
        if about.shared_bytes > card.static_shared_bytes() {
            return Err(Error::Image(format!(
                "kernel `{}` has {} bytes of shared variables, but {} allows {}\n\
                 help: make them smaller, or keep them in global memory",
                about.name,
                about.shared_bytes,
                card.name(),
                card.static_shared_bytes()
            )));
        }
        let two_warps = (2 * card.warp_size).min(about.max_threads);
        // A seed means the same run on every machine.
        let settings = self.machine.settings;
        let cores = if settings.seed.is_some() { 1 } else { settings.cores as u32 };
        Ok(KernelLimits {
            warp_size: card.warp_size,
            default_threads: if about.synchronises {
                two_warps
            } else {
                LOOPED_THREADS.min(about.max_threads)
            },
            min_default_threads: two_warps,
            max_threads: about.max_threads,
            // With an odd count, a thread's iterations spread over the cache's sets.
            default_teams: (TEAMS_PER_CORE * cores).max(FEWEST_DEFAULT_TEAMS) | 1,
            max_iterations_per_thread: (!about.synchronises).then_some(1),
            max_teams: card.grid_extents()[0].min(i32::MAX as u32),
            max_dynamic_shared_bytes: (card.shared_bytes() - about.shared_bytes) as u32,
        })
    }
}
