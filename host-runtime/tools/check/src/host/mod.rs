//! What is remembered of the host's calls.

mod ledger;

use ferry_runtime::Context;
use ferry_runtime::mapping::Item;
use ferry_runtime::plugin::LaunchId;
use rustc_hash::FxHashMap;

use crate::observations::Launch;
pub use ledger::report_bad_copy;

#[derive(Default)]
pub struct HostState {
    /// By device and queue, each of which carries out one construct at a time.
    pub current: FxHashMap<(usize, Option<u32>), Construct>,
    pub constructs: u64,
    /// The launches that are submitted, until the virtual GPU starts them.
    pub launches: FxHashMap<LaunchId, Launch>,
    /// Whether the host has no data of its own.
    pub is_replay: bool,
    pub ledger: ledger::Ledger,
}

/// The construct that a queue is carrying out.
#[derive(Default)]
pub struct Construct {
    pub number: u64,
    pub items: Vec<Item>,
    /// An address in each block that it has made or found.
    pub roots: Vec<usize>,
    /// The mappings that it has made.
    pub created: usize,
}

impl HostState {
    pub fn construct(&mut self, context: &Context) -> &mut Construct {
        self.current.entry((context.device.number(), context.queue)).or_default()
    }
}
