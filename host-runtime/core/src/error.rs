//! What can go wrong, in the program's terms.

use std::ffi::CString;
use std::fmt;
use std::sync::Arc;

use ferry_abi::environment::RPC_CLIENT_SYMBOL;
use ferry_plugin::{Fault, Grid, HostAddr, HostRange, KernelLimits};
use ferry_symbols::{SourceLocation, Variable};

use crate::{FreeError, MAX_DEVICES, PluginKind};

/// The result of a runtime call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text gives the cause, then any remedy on a `help:` line.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text says what its fields are")]
pub enum Error {
    /// A device or its driver failed.
    #[error("{0}")]
    Device(#[from] ferry_plugin::Error),
    /// A kernel ended abnormally.
    #[error("{0}")]
    Kernel(Box<KernelFailure>),
    #[error("device {device} is out of memory: it cannot hold {bytes} bytes of {}", .variable.quoted())]
    OutOfMemory { device: usize, bytes: usize, variable: &'static Variable },
    #[error("Ferry supports at most {MAX_DEVICES} devices")]
    TooManyDevices,
    #[error("there is no {kind} device {index}: they are numbered from 0 to {}", .count - 1)]
    NoSuchDevice { kind: PluginKind, index: usize, count: usize },
    #[error("FERRY_DEVICE={0} cannot run this program: {1}")]
    WrongDevice(PluginKind, Box<ferry_plugin::Error>),
    /// With the reason of each plugin that was asked.
    #[error("no device can run this program{}", String::from_iter(
        .0.iter().map(|(kind, reason)| format!("\n{kind}: {reason}"))
    ))]
    NoDevice(Vec<(PluginKind, ferry_plugin::Error)>),
    #[error(
        "no registered library has the kernel at {0}\n\
         help: link with the same offload flags that the files were compiled with"
    )]
    UnknownKernel(HostAddr),
    #[error(
        "the device image has no {} {name:?}\n\
         help: compile and link every file with the same offload flags",
        if *.is_kernel { "kernel" } else { "variable" }
    )]
    MissingSymbol { name: CString, is_kernel: bool },
    #[error(
        "the `declare target` variable {name:?} has {on_host} bytes on the host, but {on_device} on \
         the device\nhelp: give it a type that is the same on both, unlike `long double`"
    )]
    VariableSize { name: Box<CString>, on_host: usize, on_device: usize },
    #[error(
        "the device image has {RPC_CLIENT_SYMBOL:?}, so it needs the RPC server of LLVM's libc, \
         which Ferry does not have\n\
         help: build it with `ferry cc`, whose device runtime has its own printf and malloc"
    )]
    NeedsRpc,
    #[error("kernel {0} asks for {1}")]
    Launch(Box<str>, Box<LaunchLimit>),
    #[error("{0}")]
    Free(Box<FreeError>),
    #[error("cannot lock {0}: they overlap the locked {1}\nhelp: lock the whole buffer at once")]
    PinOverlap(HostRange, HostRange),
    #[error("cannot unlock {0}: it is not locked")]
    NotPinned(HostAddr),
    /// A tool failed, with an error of its own type.
    #[error("{0}")]
    Tool(Arc<dyn std::error::Error + Send + Sync>),
}

/// What a launch asks too much of, and the most that its kernel can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's text says what its fields are")]
pub enum LaunchLimit {
    #[error("{0:?} threads per team, but it can have at most {1}")]
    Threads([u32; 3], u32),
    #[error("{0:?} teams, but it can have at most {1}")]
    Teams([u32; 3], u32),
    #[error("{0} bytes of dynamic shared memory, but it can have at most {1}")]
    SharedMemory(u32, u32),
}

impl LaunchLimit {
    /// Checks a launch on `grid` with this much dynamic shared memory.
    #[inline]
    pub fn check(limits: &KernelLimits, grid: Grid, shared_bytes: u32) -> Result<(), Self> {
        let threads = grid.threads.iter().fold(1u32, |all, &it| all.saturating_mul(it));
        if threads > limits.max_threads {
            Err(Self::Threads(grid.threads, limits.max_threads))
        } else if grid.teams.iter().any(|&count| count > limits.max_teams) {
            Err(Self::Teams(grid.teams, limits.max_teams))
        } else if shared_bytes > limits.max_dynamic_shared_bytes {
            Err(Self::SharedMemory(shared_bytes, limits.max_dynamic_shared_bytes))
        } else {
            Ok(())
        }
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
