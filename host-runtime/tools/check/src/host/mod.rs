//! What is remembered of the host's calls.

mod ledger;

use ferry_runtime::Context;
use ferry_runtime::mapping::Item;
use ferry_runtime::plugin::LaunchId;
use rustc_hash::FxHashMap;

use crate::evidence::Launch;
use crate::place::Place;
pub use ledger::report_bad_copy;

#[derive(Default)]
pub struct HostState {
    /// The devices whose memory is ours, by number. Each carries out one construct at a time.
    pub devices: FxHashMap<usize, Construct>,
    pub constructs: u64,
    /// The launches that are submitted, until the virtual GPU starts them.
    pub launches: FxHashMap<LaunchId, Launch>,
    /// Whether the host has no data of its own.
    pub is_replay: bool,
    pub ledger: ledger::Ledger,
}

/// The construct that a device is carrying out.
#[derive(Default)]
pub struct Construct {
    pub number: u64,
    pub items: Vec<Item>,
    /// An address in each block that it has made or found.
    pub roots: Vec<usize>,
    /// The mappings that it has made.
    pub created: usize,
    /// Where the block that is being freed is freed.
    pub freeing: Option<Place>,
}

impl HostState {
    pub fn construct(&mut self, context: &Context) -> &mut Construct {
        self.devices.entry(context.device.number()).or_default()
    }
}
