//! What can go wrong below the plugin interface.

use std::fmt;

use crate::DeviceAddr;

/// The result of a plugin call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of a device or its driver. Text gives the cause, then any remedy on a `help:` line.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// There is no driver, it is too old, or it sees no device.
    #[error("{0}")]
    Unavailable(String),
    /// The image cannot be compiled for, or loaded on, this device.
    #[error("{0}")]
    Image(String),
    /// This device lacks the feature.
    #[error("{0}")]
    Unsupported(String),
    /// An allocation failed; it may succeed once pooled memory is released.
    #[error("the device is out of memory")]
    OutOfMemory,
    /// A kernel ended abnormally.
    #[error("{0}")]
    Fault(Box<Fault>),
    /// Any other failed call to a driver or the operating system.
    #[error("{0}")]
    Driver(String),
}

/// How and where a kernel ended abnormally, as far as the device can tell.
#[derive(Clone, Debug, Default)]
pub struct Fault {
    /// What happened, to follow the kernel's name: "trapped", "wrote to invalid memory".
    pub what: String,
    /// The memory touched.
    pub address: Option<DeviceAddr>,
    /// The team at fault, counted through the grid.
    pub team: Option<u64>,
    /// The thread at fault, counted through its team.
    pub thread: Option<u32>,
    /// Further lines: the source line, a backtrace, who waits where, a `help:` line.
    pub details: Vec<String>,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)?;
        if let Some(address) = self.address {
            write!(f, " at address {address}")?;
        }
        if let Some(team) = self.team {
            write!(f, " in team {team}")?;
        }
        if let Some(thread) = self.thread {
            write!(f, ", thread {thread}")?;
        }
        self.details.iter().try_for_each(|line| write!(f, "\n{line}"))
    }
}
