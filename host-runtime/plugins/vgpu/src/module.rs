//! An image loaded on one device.

use std::collections::HashMap;
use std::ffi::CStr;
use std::mem;
use std::sync::Arc;

use ferry_plugin::{DeviceAddr, Global, Grid, Image, Kernel, Launch, LaunchId, Module, Result};

use crate::compile::compile;
use crate::events::{self, SYMBOL_PREFIX, Subscription};
use crate::kernel::LoadedKernel;
use crate::library::Library;
use crate::machine::Machine;
use crate::manifest::{CONSTRUCTORS, DESTRUCTORS};
use crate::registers::EntryPoint;
use crate::{run, services};

pub struct LoadedImage {
    kernels: HashMap<String, Arc<LoadedKernel>>,
    variables: HashMap<String, Global>,
    /// Keeps the library loaded, even if it has no kernels.
    _subscription: Arc<Subscription>,
}

impl LoadedImage {
    pub fn load(machine: &Arc<Machine>, image: &Image<'_>) -> Result<Self> {
        let subscribers = events::subscribers();
        let resolve = |name: &str| match name.strip_prefix(SYMBOL_PREFIX) {
            Some(name) => {
                services::find(name).or_else(|| subscribers.iter().find_map(|it| it.symbol(name)))
            }
            None => services::find(name),
        };
        // A seed switches between single threads.
        let splits = machine.settings.seed.is_none() && !machine.settings.wants_fibers;
        let library = Arc::new(Library::open(compile(image, &subscribers, splits)?, resolve)?);
        let subscription = Arc::new(Subscription::new(subscribers, Arc::clone(&library)));
        let kernels = library.manifest.kernels.iter().map(|about| {
            // SAFETY: a kernel's slot holds its entry point.
            let entry = unsafe { mem::transmute::<usize, EntryPoint>(library.address(about.slot)) };
            let kernel = LoadedKernel {
                about: about.clone(),
                entry,
                library: Arc::clone(&library),
                subscription: Arc::clone(&subscription),
                machine: Arc::clone(machine),
            };
            (about.name.clone(), Arc::new(kernel))
        });
        let variables = library.manifest.variables.iter().map(|variable| {
            let address = DeviceAddr(library.address(variable.slot) as u64);
            (variable.name.clone(), Global { address, bytes: variable.bytes as usize })
        });
        Ok(Self {
            kernels: kernels.collect(),
            variables: variables.collect(),
            _subscription: subscription,
        })
    }

    fn run_alone(&self, name: &str) -> Result<()> {
        let Some(kernel) = self.kernels.get(name) else { return Ok(()) };
        let grid = Grid::linear(1, 1);
        let launch = Launch {
            id: LaunchId::INTERNAL,
            kernel: kernel.handle(),
            grid,
            dynamic_shared_bytes: 0,
            arguments: &[],
        };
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
