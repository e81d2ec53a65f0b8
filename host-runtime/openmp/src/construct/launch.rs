//! Starts a kernel whose items are mapped.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use ferry_abi::environment::NO_LAUNCH_ENVIRONMENT;
use ferry_mapping::Region;
use ferry_plugin::{HostAddr, Launch};
use rustc_hash::FxHashMap;

use super::arguments::{Arguments, ImplicitParameter};
use crate::config::Config;
use crate::kernel::Reduction;
use crate::stream::Stream;
use crate::{Error, GridRequest, Kernel, KernelLaunch, Operation, Result, observer, registry};

/// What the program says about one launch, beside its items.
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchRequest<'a> {
    /// The host address of the kernel's [`Entry`](crate::Entry).
    pub key: HostAddr,
    /// Its teams and threads.
    pub grid: GridRequest,
    /// Bytes of dynamic shared memory per team.
    pub dynamic_shared_bytes: u32,
    /// Where the kernel takes its launch environment.
    pub implicit_parameter: ImplicitParameter,
    /// All parameters as a C structure, in place of those that the items would give.
    pub packed_arguments: Option<&'a [u8]>,
}

#[derive(Default)]
pub struct Launcher {
    /// Each lane has its own, so that threads that launch one kernel share no reference count.
    kernels: Vec<Arc<Kernel>>,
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
        let generation = registry::generation();
        if self.generation != generation {
            self.generation = generation;
            self.by_key.clear();
            self.kernels.clear();
        }
        self.selected = match self.by_key.entry(key) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => {
                // Loading an image is no part of the directive that happens to need it first.
                let construct = stream.context.construct.take();
                let kernel = registry::load_kernel(key, stream);
                stream.context.construct = construct;
                self.kernels.push(Arc::new(kernel?));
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
        let (kernel, config) = (&self.kernels[self.selected], Config::get());
        let grid = kernel.shape.choose(&request.grid, &config.grid);
        let grid = grid.map_err(|wanted| refusal(kernel, &wanted))?;
        let dynamic_shared_bytes = request.dynamic_shared_bytes.max(config.dynamic_shared_bytes);
        check_shared_memory(kernel, dynamic_shared_bytes)?;

        let (arguments, functions) = match request.packed_arguments {
            Some(packed) => (packed, &[][..]),
            None => {
                let environment = match kernel.reduction {
                    Reduction::None => NO_LAUNCH_ENVIRONMENT,
                    Reduction::Buffer { bytes } => {
                        self.arguments.launch_environment(bytes, stream)?
                    }
                    Reduction::NewerScheme => return Err(newer_reduction(kernel)),
                };
                let (implicit, image) = (request.implicit_parameter, kernel.image());
                // SAFETY: the caller vouches for the items.
                unsafe { self.arguments.build(implicit, environment, image, region, stream)? }
            }
        };
        let id = stream.next_launch_id();
        let launch = Launch { id, kernel: kernel.handle, grid, dynamic_shared_bytes, arguments };
        // SAFETY: the lane keeps the module alive, and the caller vouches for the parameters.
        let run = |stream: &mut Stream| Ok(unsafe { stream.queue().launch(&launch) }?);

        let outcome = if observer::any() || stream.interceptor().is_some() {
            let described = Arc::new(KernelLaunch {
                id,
                kernel: Arc::clone(kernel),
                request: request.grid,
                grid,
                dynamic_shared_bytes,
                arguments: arguments.to_vec(),
                function_arguments: functions.to_vec(),
            });
            run_watched(&described, stream, run)
        } else {
            run(stream)
        };
        outcome.or_else(|error| self.conclude(stream, Err(error)))
    }

    /// Reports on the selected kernel, which has ended with `outcome`.
    #[inline]
    pub fn conclude(&self, stream: &Stream, outcome: Result<()>) -> Result<()> {
        let kernel = &self.kernels[self.selected];
        kernel.image().conclude(&stream.context, kernel.name(), outcome)
    }

    /// Frees the launch's own memory, once the stream has waited.
    #[inline]
    pub fn release(&mut self, stream: &mut Stream) -> Result<()> {
        self.arguments.release(stream)
    }
}

#[cold]
fn run_watched(
    launch: &Arc<KernelLaunch>,
    stream: &mut Stream,
    run: impl FnOnce(&mut Stream) -> Result<()>,
) -> Result<()> {
    let operation = || Operation::Launch(Arc::clone(launch));
    let Some(interceptor) = stream.interceptor() else { return stream.submit(operation, run) };
    let context = stream.context;
    stream.wait()?;
    interceptor.before_launch(&context, launch, stream.queue())?;
    let outcome = stream.submit(operation, run).and_then(|()| stream.wait());
    let after = interceptor.after_launch(&context, launch, stream.queue(), outcome.is_err());
    outcome.and(after)
}

#[cold]
fn refusal(kernel: &Kernel, wanted: &str) -> Error {
    Error::Request(format!("kernel {} asks for {wanted}", kernel.name()))
}

#[inline]
fn check_shared_memory(kernel: &Kernel, bytes: u32) -> Result<()> {
    match kernel.limits().max_dynamic_shared_bytes {
        limit if bytes <= limit => Ok(()),
        limit => Err(refusal(
            kernel,
            &format!(
                "{bytes} bytes of dynamic shared memory, but it can have at most {limit}\n\
                 help: lower `ompx_dyn_cgroup_mem` or LIBOMPTARGET_SHARED_MEMORY_SIZE"
            ),
        )),
    }
}

#[cold]
fn newer_reduction(kernel: &Kernel) -> Error {
    refusal(
        kernel,
        "the teams reduction of clang 23, which Ferry lacks\nhelp: build it with clang 22",
    )
}
