//! What can go wrong, in the program's terms.

use ferry_core::{KernelFailure, LaunchLimit};
use ferry_mapping::{MapError, Variable};

/// The result of a runtime call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text gives the cause, then any remedy on a `help:` line.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A directive broke a mapping rule.
    #[error("{0}")]
    Map(Box<MapError>),
    /// A device or its driver failed.
    #[error("{0}")]
    Device(#[from] ferry_plugin::Error),
    /// A kernel ended abnormally.
    #[error("{0}")]
    Kernel(Box<KernelFailure>),
    /// A device has no room.
    #[error(
        "device {device} is out of memory: it cannot hold {bytes} bytes of {}\n\
         help: check that size, map smaller sections, or release data with `target exit data`",
        .variable.quoted()
    )]
    OutOfMemory {
        /// Its number.
        device: usize,
        /// The bytes wanted.
        bytes: usize,
        /// What they were for.
        variable: &'static Variable,
    },
    /// The program asked for something that cannot be done. OpenMP has no status code to tell such
    /// cases apart; [`ferry_core::Error`] has a variant for each of its own.
    #[error("{0}")]
    Request(String),
}

impl From<MapError> for Error {
    #[cold]
    fn from(error: MapError) -> Self {
        Self::Map(Box::new(error))
    }
}

impl From<ferry_core::Error> for Error {
    #[cold]
    fn from(error: ferry_core::Error) -> Self {
        use ferry_core::Error as Core;
        match error {
            Core::Device(error) => Self::Device(error),
            Core::Kernel(failure) => Self::Kernel(failure),
            Core::OutOfMemory { device, bytes, variable } => {
                Self::OutOfMemory { device, bytes, variable }
            }
            Core::Tool(ref cause) if let Some(own) = cause.downcast_ref::<Self>() => own.clone(),
            Core::Launch(_, ref limit) if matches!(**limit, LaunchLimit::SharedMemory(..)) => {
                Self::Request(format!(
                    "{error}\nhelp: lower `ompx_dyn_cgroup_mem` or LIBOMPTARGET_SHARED_MEMORY_SIZE"
                ))
            }
            _ => Self::Request(error.to_string()),
        }
    }
}
