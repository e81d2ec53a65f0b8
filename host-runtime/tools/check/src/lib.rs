//! `ferry check`: finds mapping bugs, device memory bugs and data races in an unmodified program.
//!
//! - `memory` keeps a state for every byte of the virtual GPU. The `tool` sets it as data is mapped
//!   and copied; the code that `instrument` adds to kernels tests and changes it.
//! - States do not ask whose code an access is. Stacks, shared variables and the runtime's buffers are
//!   simply memory in which nothing can be stale.
//! - A `kernel` only gathers `observations`. Once it has ended, `explain` turns the candidates whose values
//!   mattered into findings, which are data: see [`Report`].
//! - `race` compares the accesses within a launch, and `host` those of different launches and copies.
//! - The host's own code reports through `hooks`, where it was built to.
//! - When in doubt it says nothing, or leaves a note.

mod checker;
mod explain;
mod guard;
pub mod hooks;
mod host;
mod instrument;
mod kernel;
mod log;
mod memory;
mod observations;
mod position;
mod race;
mod replay;
mod report;
mod settings;
mod tool;

pub use host::start_host_tool;
pub use instrument::host::instrument_host;
pub use replay::{RecordedBlock, attach_to_replay};
pub use report::{
    Baseline, Checks, Ending, Finding, JsonFile, Kind, Location, Process, Related, Report, Skipped,
    Span, Suppression,
};
pub use settings::variables;

/// Starts checking if a `FERRY_CHECK*` variable asks for that, and tells whether one does. Call it
/// once, before any device has started.
pub fn attach_from_environment() -> bool {
    let Some(settings) = settings::Settings::from_environment() else { return false };
    let kernels = kernel::Kernels::new(settings.checks);
    // These take the loader's lock, which must not be waited for under ours.
    host::is_mpi_loaded();
    host::allocations::follow();
    // The first of these notes where the heap ends.
    memory::pages::Readable::default();
    checker::checker().log.settings = settings;
    hooks::IS_CHECKING.store(true, std::sync::atomic::Ordering::Relaxed);
    ferry_runtime::attach(Box::leak(Box::new(tool::Checking(Box::leak(Box::new(kernels))))));
    true
}
