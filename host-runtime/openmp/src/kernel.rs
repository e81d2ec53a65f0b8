//! What the compiler's environment for a kernel says about it.

use std::ffi::CString;

use ferry_abi::environment::{
    ExecutionMode, KERNEL_ENVIRONMENT_SUFFIX, KernelConfiguration, KernelEnvironment,
};
use ferry_core::{Kernel, PluginKind, Stream};
use ferry_plugin::HostAddr;
use ferry_repairs::releases::{Interface, LaunchLayout, RELEASES_IN_WORDS};

use crate::config::Config;
use crate::grid::Shape;
use crate::{Error, Result};

/// What a kernel needs in its launch environment.
#[derive(Clone, Copy)]
pub enum Scratch {
    None,
    /// A buffer for its teams reduction.
    Buffer {
        bytes: usize,
    },
    /// A wide environment, if it has a teams reduction or dynamic shared memory.
    Wide {
        record_bytes: usize,
    },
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
pub fn load(key: HostAddr, stream: &mut Stream) -> Result<(Kernel, Scratch)> {
    let kernel = ferry_core::load_kernel(key, stream)?;
    let symbol = CString::new(kernel.name().to_owned() + KERNEL_ENVIRONMENT_SUFFIX);
    let (limits, policy) = (*kernel.limits(), &Config::get().grid);
    let global = kernel.image().module().global(&symbol.unwrap_or_default())?;
    let (shape, scratch) = match global {
        Some(global) => {
            let Some(interface) = Interface::of_kernel_environment(global.bytes) else {
                return Err(unknown_release(&kernel));
            };
            // SAFETY: each release starts its environment so, and any bits are a valid one.
            let configuration: KernelConfiguration = unsafe { stream.peek(global.address)? };
            let record_bytes = configuration.reduction_record_bytes.max(0) as usize;
            let scratch = match interface.launch_environment {
                LaunchLayout::Wide => Scratch::Wide { record_bytes },
                LaunchLayout::Counters if record_bytes == 0 => Scratch::None,
                LaunchLayout::Counters => {
                    // SAFETY: as above, and this is the environment of such a release.
                    let whole: KernelEnvironment = unsafe { stream.peek(global.address)? };
                    Scratch::Buffer {
                        bytes: record_bytes * whole.reduction_records.max(0) as usize,
                    }
                }
            };
            (Shape::of(&configuration, limits, policy), scratch)
        }
        _ if stream.device().kind() == PluginKind::Host => {
            (Shape { mode: ExecutionMode::GENERIC, limits }, Scratch::None)
        }
        _ => return Ok((kernel, Scratch::None)),
    };
    Ok((kernel.configured(shape.mode, shape.limits), scratch))
}

fn unknown_release(kernel: &Kernel) -> Error {
    Error::Request(format!(
        "kernel {} describes itself in a layout that Ferry does not know\n\
         help: build it with clang {RELEASES_IN_WORDS}",
        kernel.name()
    ))
}
