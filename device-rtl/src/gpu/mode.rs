//! How the running kernel uses its threads.
//!
//! ```text
//! SPMD:     | every thread runs the region                  |
//! generic:  | workers ...            | main thread, idle ...|
//!                                      the last warp
//! ```

use ferry_abi::environment::{ExecutionMode, KernelConfiguration};

use super::environment;
use super::storage::shared;
use crate::arch;

// Every thread sets these for itself, to the same values, so starting a kernel needs no barrier.
shared! {
    static MODE: ExecutionMode;
    static MAY_NEST: u8;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// A main thread runs the sequential code, and wakes the workers for each parallel region.
    Generic,
    /// Written as generic, but every thread runs the sequential code, with its effects guarded.
    Converted,
    /// A combined construct: there is no sequential code, beyond working out loop bounds.
    Spmd,
}

impl From<ExecutionMode> for Mode {
    fn from(bits: ExecutionMode) -> Self {
        match (bits.contains(ExecutionMode::SPMD), bits.contains(ExecutionMode::GENERIC)) {
            (false, _) => Self::Generic,
            (true, true) => Self::Converted,
            (true, false) => Self::Spmd,
        }
    }
}

pub fn current() -> Mode {
    MODE.get().into()
}

/// False if the compiler or the user has promised that no parallel region is inside another.
pub fn may_nest() -> bool {
    MAY_NEST.get() != 0 && !environment::assumes_no_nesting()
}

/// The first lane of the last warp. Where a lane can pass a barrier for its whole warp, as on AMD
/// GPUs, a worker beside it would wake the others too early.
pub fn main_thread() -> u32 {
    (arch::block_size() - 1) & !(arch::warp_size() - 1)
}

/// OpenMPOpt's state machines count them the same way.
pub fn workers() -> u32 {
    arch::block_size().saturating_sub(arch::warp_size())
}

/// The most threads that a parallel region can have.
pub fn thread_limit() -> u32 {
    if current() == Mode::Generic { workers().max(1) } else { arch::block_size() }
}

pub fn is_initial_thread() -> bool {
    arch::thread() == if current() == Mode::Generic { main_thread() } else { 0 }
}

/// The number that reports and traces give this thread. A team's initial thread is 0.
pub fn label() -> u32 {
    // SAFETY: any byte is a mode. Bare kernels never set it; the load is volatile so that the
    // optimiser draws no conclusion from that.
    let mode = unsafe { MODE.as_ptr().read_volatile() };
    let is_main = mode == ExecutionMode::GENERIC && arch::thread() == main_thread();
    if is_main { 0 } else { arch::thread() }
}

pub fn start(configuration: &KernelConfiguration) {
    MODE.set(configuration.mode);
    MAY_NEST.set(configuration.may_use_nested_parallelism);
}

/// Starts a kernel that uses no OpenMP construct.
pub fn start_bare() {
    MODE.set(ExecutionMode::SPMD);
}
