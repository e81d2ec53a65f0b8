//! What the compiler's environment for a kernel says about it.

use std::ffi::CString;

use ferry_abi::environment::{
    ExecutionMode, KERNEL_ENVIRONMENT_SUFFIX, KernelConfiguration, KernelEnvironment,
};
use ferry_core::{Kernel, PluginKind, Result, Stream};
use ferry_plugin::HostAddr;

use crate::config::Config;
use crate::grid::Shape;

/// What a kernel's teams reduction needs of the host.
#[derive(Clone, Copy)]
pub enum Reduction {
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

/// The kernel that the host knows as `key`, with the limits that its clauses and the variables give it.
#[cold]
pub fn load(key: HostAddr, stream: &mut Stream) -> Result<(Kernel, Reduction)> {
    let kernel = ferry_core::load_kernel(key, stream)?;
    let symbol = CString::new(kernel.name().to_owned() + KERNEL_ENVIRONMENT_SUFFIX);
    let (limits, policy) = (*kernel.limits(), &Config::get().grid);
    let (shape, reduction) = match kernel.image().module().global(&symbol.unwrap_or_default())? {
        Some(global) if global.bytes >= size_of::<KernelEnvironment>() => {
            // SAFETY: the global is that large, and any bits are a valid environment.
            let environment: KernelEnvironment = unsafe { stream.peek(global.address)? };
            let configuration = environment.configuration;
            let factors = [configuration.reduction_record_bytes, environment.reduction_records];
            let reduction = match factors.map(|n| n.max(0) as usize).iter().product() {
                0 => Reduction::None,
                bytes => Reduction::Buffer { bytes },
            };
            (Shape::of(&configuration, limits, policy), reduction)
        }
        Some(global) if global.bytes >= size_of::<KernelConfiguration>() => {
            // SAFETY: as above.
            let configuration: KernelConfiguration = unsafe { stream.peek(global.address)? };
            let reduces = configuration.reduction_record_bytes > 0;
            let reduction = if reduces { Reduction::NewerScheme } else { Reduction::None };
            (Shape::of(&configuration, limits, policy), reduction)
        }
        _ if stream.device().kind() == PluginKind::Host => {
            (Shape { mode: ExecutionMode::GENERIC, limits }, Reduction::None)
        }
        _ => return Ok((kernel, Reduction::None)),
    };
    Ok((kernel.configured(shape.mode, shape.limits), reduction))
}
