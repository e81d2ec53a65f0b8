//! Starts a kernel whose items are mapped.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use ferry_abi::environment::{Fallback, NO_LAUNCH_ENVIRONMENT};
use ferry_core::{Launch, Stream};
use ferry_mapping::Region;
use ferry_plugin::HostAddr;
use rustc_hash::FxHashMap;

use super::arguments::{Arguments, ImplicitParameter};
use crate::config::Config;
use crate::grid::Shape;
use crate::kernel::{self, Scratch};
use crate::{GridRequest, Kernel, Result};

/// What the program says about one launch, beside its items.
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchRequest<'a> {
    /// The host address of the kernel's [`Entry`](crate::Entry).
    pub key: HostAddr,
    /// Its teams and threads.
    pub grid: GridRequest,
    /// Bytes of dynamic shared memory per team.
    pub dynamic_shared_bytes: u32,
    /// What takes their place if there are too many.
    pub fallback: Fallback,
    /// Where the kernel takes its launch environment.
    pub implicit_parameter: ImplicitParameter,
    /// All parameters as a C structure, in place of those that the items would give.
    pub packed_arguments: Option<&'a [u8]>,
}

#[derive(Default)]
pub struct Launcher {
    /// Each stream has its own, so that threads that launch one kernel share no reference count.
    kernels: Vec<(Arc<Kernel>, Scratch)>,
    by_key: FxHashMap<HostAddr, usize>,
    /// The set of libraries that the kernels came from.
    generation: u64,
    selected: usize,
    arguments: Arguments,
}

impl Launcher {
    /// Finds the kernel for the next launch.
    #[inline]
    pub fn select(&mut self, key: HostAddr, stream: &mut Stream) -> Result<()> {
        let generation = ferry_core::generation();
        if self.generation != generation {
            self.generation = generation;
            self.by_key.clear();
            self.kernels.clear();
        }
        self.selected = match self.by_key.entry(key) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => {
                let (kernel, scratch) = kernel::load(key, stream)?;
                self.kernels.push((Arc::new(kernel), scratch));
                *unknown.insert(self.kernels.len() - 1)
            }
        };
        Ok(())
    }

    /// # Safety
    /// As [`Construct::launch`](super::Construct::launch), and `region` has been entered.
    #[inline]
    pub unsafe fn start(
        &mut self,
        request: &LaunchRequest<'_>,
        region: &mut Region<'_>,
        stream: &mut Stream,
    ) -> Result<()> {
        let (kernel, scratch) = &self.kernels[self.selected];
        let shape = Shape { mode: kernel.mode(), limits: *kernel.limits() };
        let grid = shape.choose(&request.grid, &Config::get().grid);
        let least_shared_bytes = ferry_core::Config::get().dynamic_shared_bytes;
        let mut dynamic_shared_bytes = request.dynamic_shared_bytes.max(least_shared_bytes);
        let (arguments, function_arguments) = match request.packed_arguments {
            Some(packed) => (packed, &[][..]),
            None => {
                let environment = match *scratch {
                    Scratch::Buffer { bytes } => {
                        self.arguments.launch_environment(bytes, stream)?
                    }
                    Scratch::Wide { record_bytes }
                        if record_bytes > 0 || dynamic_shared_bytes > 0 =>
                    {
                        let fits = dynamic_shared_bytes <= shape.limits.max_dynamic_shared_bytes;
                        let fallback = if fits { Fallback::NONE } else { request.fallback };
                        let dynamic = (dynamic_shared_bytes, fallback);
                        if fallback != Fallback::NONE {
                            dynamic_shared_bytes = 0;
                        }
                        self.arguments.wide_environment(grid, record_bytes, dynamic, stream)?
                    }
                    _ => NO_LAUNCH_ENVIRONMENT,
                };
                let (implicit, image) = (request.implicit_parameter, kernel.image());
                // SAFETY: the caller vouches for the items.
                unsafe { self.arguments.build(implicit, environment, image, region, stream)? }
            }
        };
        let launch = Launch {
            kernel,
            grid,
            dynamic_shared_bytes,
            arguments,
            request: Some(&request.grid),
            function_arguments,
        };
        // SAFETY: the kernel was loaded on this stream, and the caller vouches for the parameters.
        Ok(unsafe { stream.launch(&launch) }?)
    }

    /// Frees the launch's own memory, once the stream has waited.
    #[inline]
    pub fn release(&mut self, stream: &mut Stream) -> Result<()> {
        Ok(self.arguments.release(stream)?)
    }
}
