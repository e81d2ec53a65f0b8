//! A kernel of a loaded image, and what its environment says about it.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use ferry_abi::environment::{
    ExecutionMode, KERNEL_ENVIRONMENT_SUFFIX, KernelConfiguration, KernelEnvironment,
};
use ferry_plugin::{KernelHandle, KernelLimits};

use crate::config::Config;
use crate::grid::Shape;
use crate::image::missing_symbol;
use crate::stream::Stream;
use crate::{LoadedImage, PluginKind, Result};

/// A kernel that is ready to launch on one device.
pub struct Kernel {
    name: String,
    image: Arc<LoadedImage>,
    pub(crate) handle: KernelHandle,
    pub(crate) shape: Shape,
    pub(crate) reduction: Reduction,
}

/// What a kernel's teams reduction needs of the host.
#[derive(Clone, Copy)]
pub(crate) enum Reduction {
    None,
    Buffer {
        bytes: usize,
    },
    /// That of LLVM 23, whose launch environment is another.
    NewerScheme,
}

/// The symbol of the enclosing function and the line, which compilers put in the name of a kernel
/// even without debug information: `__omp_offloading_<disk>_<file>_<function>_l<line>[_<n>]`.
pub fn split_kernel_name(name: &str) -> Option<(&str, u32)> {
    let rest = name.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?;
    let (function, position) = rest.rsplit_once("_l")?;
    Some((function, position.split('_').next()?.parse().ok()?))
}

impl Kernel {
    /// Its symbol.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The image that it is in.
    pub fn image(&self) -> &Arc<LoadedImage> {
        &self.image
    }

    /// How its threads start.
    pub fn mode(&self) -> ExecutionMode {
        self.shape.mode
    }

    /// The grids that it can run on, given the device, its own clauses and the environment.
    pub fn limits(&self) -> &KernelLimits {
        &self.shape.limits
    }

    pub(crate) fn new(image: Arc<LoadedImage>, symbol: &CStr, stream: &mut Stream) -> Result<Self> {
        let kernel = image.module().kernel(symbol)?;
        let kernel = kernel.ok_or_else(|| missing_symbol("kernel", symbol))?;
        let name = symbol.to_string_lossy().into_owned();
        let environment =
            CString::new(name.clone() + KERNEL_ENVIRONMENT_SUFFIX).unwrap_or_default();
        let environment = image.module().global(&environment)?;

        let policy = &Config::get().grid;
        let (shape, reduction) = match environment {
            Some(global) if global.bytes >= size_of::<KernelEnvironment>() => {
                // SAFETY: the global is that large, and any bits are a valid environment.
                let environment: KernelEnvironment = unsafe { stream.peek(global.address)? };
                let configuration = environment.configuration;
                let factors = [configuration.reduction_record_bytes, environment.reduction_records];
                let reduction = match factors.map(|n| n.max(0) as usize).iter().product() {
                    0 => Reduction::None,
                    bytes => Reduction::Buffer { bytes },
                };
                (Shape::of(&configuration, kernel.limits, policy), reduction)
            }
            Some(global) if global.bytes >= size_of::<KernelConfiguration>() => {
                // SAFETY: as above.
                let configuration: KernelConfiguration = unsafe { stream.peek(global.address)? };
                let reduces = configuration.reduction_record_bytes > 0;
                let reduction = if reduces { Reduction::NewerScheme } else { Reduction::None };
                (Shape::of(&configuration, kernel.limits, policy), reduction)
            }
            _ if stream.device().kind() == PluginKind::Host => {
                (Shape { mode: ExecutionMode::GENERIC, limits: kernel.limits }, Reduction::None)
            }
            _ => (Shape { mode: ExecutionMode::empty(), limits: kernel.limits }, Reduction::None),
        };
        Ok(Self { name, image, handle: kernel.handle, shape, reduction })
    }
}
