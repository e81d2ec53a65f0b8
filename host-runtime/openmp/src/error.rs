//! What can go wrong, in the program's terms.

use std::fmt;

use ferry_mapping::{MapError, SourceLocation, Variable};
use ferry_plugin::Fault;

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
    /// The program asked for something that cannot be done.
    #[error("{0}")]
    Request(String),
}

impl From<MapError> for Error {
    #[cold]
    fn from(error: MapError) -> Self {
        Self::Map(Box::new(error))
    }
}

/// Which kernel ended abnormally, and why.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelFailure {
    /// The kernel's symbol.
    pub kernel: String,
    /// Its directive.
    pub location: &'static SourceLocation,
    /// What the device saw.
    pub fault: Fault,
    /// What the device runtime said before it trapped.
    pub reason: Option<String>,
}

impl fmt::Display for KernelFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel {}", self.kernel)?;
        if self.location.is_known() {
            write!(f, ", of the directive at {},", self.location)?;
        }
        write!(f, " {}", self.fault)?;
        self.reason.iter().try_for_each(|reason| write!(f, "\n{reason}"))
    }
}
