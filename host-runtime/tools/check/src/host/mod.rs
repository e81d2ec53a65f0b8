//! What is remembered of the host's calls.

mod footprint;
mod ledger;
mod ompt;
mod tasks;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use ferry_runtime::Context;
use ferry_runtime::mapping::Item;
use ferry_runtime::plugin::LaunchId;
use rustc_hash::FxHashMap;

use crate::observations::Launch;
pub use footprint::{Footprint, Role, Touched, Use};
pub use ledger::report_bad_copy;
pub use ompt::{stamp, start_host_tool};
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
    /// Whether the host has no data of its own.
    pub is_replay: bool,
    pub ledger: ledger::Ledger,
}

/// The construct that a queue is carrying out.
#[derive(Default)]
pub struct Construct {
    pub number: u64,
    pub is_kernel: bool,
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
    pub fn construct(&mut self, context: &Context) -> &mut Construct {
        self.current.entry((context.device.number(), context.queue)).or_default()
    }
}
