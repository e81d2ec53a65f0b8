//! What is remembered of the host's calls.

mod accesses;
pub mod allocations;
mod deferred;
pub mod filter;
mod footprint;
mod ledger;
mod mpi;
mod ompt;
mod streams;
mod tasks;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use ferry_runtime::Context;
use ferry_runtime::mapping::Item;
use ferry_runtime::plugin::LaunchId;
use ferry_symbols::CallStack;
use rustc_hash::FxHashMap;

use crate::memory::Shape;
use crate::observations::Launch;
use crate::position::Position;
pub use accesses::{HostSite, StaleRead};
pub use deferred::{HostCopy, HostRace};
pub use footprint::{Footprint, Role, Touched, Use};
pub use ledger::report_bad_copy;
pub use mpi::{Message, is_mpi_loaded};
pub use ompt::{stamp, start_host_tool, with_graph};
pub use tasks::Stamp;

#[derive(Default)]
pub struct HostState {
    /// By device and queue, each of which carries out one construct at a time.
    pub current: FxHashMap<(usize, Option<u32>), Construct>,
    pub constructs: u64,
    /// The launches that are submitted, until the virtual GPU starts them.
    pub launches: FxHashMap<LaunchId, Launch>,
    /// The launches that are running, and those that have overlapped with one of them.
    pub overlapping: Vec<Arc<Launch>>,
    /// By kernel, what is left of the race detector's precision.
    pub precision: FxHashMap<String, Arc<AtomicUsize>>,
    /// Of the latest operations that another could race with, oldest first.
    pub footprints: VecDeque<Footprint>,
    pub streams: streams::Streams,
    /// The pinned and managed bytes that unfinished work closes to the host.
    pub in_flight: Vec<std::ops::Range<usize>>,
    /// Whether the host has no data of its own.
    pub is_replay: bool,
    pub ledger: ledger::Ledger,
    pub accesses: accesses::Accesses,
    /// The constructs and calls that the virtual GPU is carrying out.
    pub busy: usize,
    /// The bounds of Fortran arrays that have no descriptor, by their host addresses.
    pub shapes: FxHashMap<usize, Arc<Shape>>,
    /// The number of the latest construct that copied back an array which a kernel had written.
    pub last_saved_array: u64,
    /// The keys of lost results that later kernels built on, each with the construct that mapped its data.
    pub evolving_inputs: FxHashMap<u64, u64>,
    /// Whether a finding says why the latest kernel failed.
    pub is_failure_explained: bool,
    pub variables: allocations::Variables,
}

/// The construct that a queue is carrying out.
#[derive(Default)]
pub struct Construct {
    pub number: u64,
    pub is_kernel: bool,
    pub calls: CallStack,
    pub items: Vec<Item>,
    /// An address in each block that it has made or found.
    pub roots: Vec<usize>,
    /// The mappings that it has made.
    pub created: usize,
    /// Its place among the host's operations, if another could race with it.
    pub stamp: Option<Stamp>,
    /// The stamp's number, which outlasts a launch.
    pub operation: Option<u64>,
    /// What its clauses do, if it has a stamp.
    pub touched: Vec<Touched>,
}

impl HostState {
    /// The directive that is being carried out.
    pub fn position(&mut self, context: &Context) -> Position {
        Position::construct(context.location(), &self.construct(context).calls)
    }

    pub fn construct(&mut self, context: &Context) -> &mut Construct {
        self.current.entry((context.device.number(), context.queue)).or_default()
    }
}
