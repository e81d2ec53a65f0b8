//! The calls that the virtual GPU makes as images and launches come and go.

use std::ops::Range;
use std::sync::Arc;

use ferry_jit::llvm::Module;
use ferry_plugin_vgpu::Card;
use ferry_plugin_vgpu::events::{
    self, Core, CoreSubscriber, LaunchSubscriber, PageFault, Probes, Site, SiteKind, Subscriber,
};
use ferry_runtime::abi::extension::marks::Mark;
use ferry_runtime::plugin::Result;
use rustc_hash::FxHashMap;

use super::thread::CoreState;
use super::{conclusion, hooks, races};
use crate::checker::checker;
use crate::explain;
use crate::instrument::{self, PADDED_PREFIX, UNMARKED};
use crate::memory::state::VALID;
use crate::memory::{Block, Storage, Subject, shadow};
use crate::observations::Launch;
use crate::report::{Checks, Kind};

/// How many readers of one kernel are kept one by one, over all its launches. That is slow, and matters only
/// where atomics or locks order some readers before a write, and not others.
const PRECISION: usize = 1 << 15;

pub struct Kernels {
    checks: Checks,
    name: String,
}

impl Kernels {
    pub fn new(checks: Checks) -> Self {
        let name =
            format!("check {} {}", checks.finds_races(), checks.has(Kind::UninitializedRead));
        Self { checks, name }
    }
}

impl Subscriber for Kernels {
    fn name(&self) -> &str {
        &self.name
    }

    fn prepare(&self, module: &mut Module<'_>, _: &Card) -> Result<()> {
        instrument::prepare(module, self.checks)
    }

    fn wants(&self, site: &Site) -> bool {
        match site.kind {
            SiteKind::Access(access) => access.atomicity.is_some() && !site.is_runtimes,
            SiteKind::Fence(_) => !site.is_runtimes,
            SiteKind::Mark(number) => number != Mark::Combines as u32,
            _ => false,
        }
    }

    fn instrument(&self, probes: &Probes<'_>) -> String {
        instrument::instrument(probes, self.checks)
    }

    fn symbol(&self, name: &str) -> Option<usize> {
        hooks::find(name.strip_prefix("check.")?)
    }

    fn on_load(&self, memory: Range<usize>, exports: &[(&str, Range<usize>)]) {
        let by_name: FxHashMap<_, _> = exports.iter().cloned().collect();
        shadow::fill(memory, VALID);
        if by_name.contains_key(UNMARKED) {
            checker().log.skip("vgpu", |it| {
                matches!(it, Kind::DataRace | Kind::PrivateAccess | Kind::HardwareHazard)
            });
        }
        for (name, padded) in exports {
            let Some(extent) = name.strip_prefix(PADDED_PREFIX).and_then(|it| by_name.get(it))
            else {
                continue;
            };
            shadow::fill(padded.start..extent.start, 0);
            shadow::fill(extent.end..padded.end, 0);
            let variable = explain::variable_named(&name[PADDED_PREFIX.len()..]);
            checker().memory.insert(Block::new(
                Subject::new(Storage::Global, variable, extent.clone()),
                padded.clone(),
            ));
        }
    }

    fn on_unload(&self, memory: Range<usize>) {
        checker().memory.remove(memory);
    }

    fn mends(&self, fault: &PageFault) -> bool {
        crate::tool::mend(fault)
    }

    fn on_allocate(&self, memory: Range<usize>) {
        checker().memory.add_buffer(memory);
    }

    fn on_free(&self, memory: Range<usize>) {
        checker().memory.remove(memory);
    }

    fn on_launch(&self, launch: &events::Launch<'_>) -> Arc<dyn LaunchSubscriber> {
        let host = &mut checker().host;
        let launch = host.launches.remove(&launch.id).unwrap_or_else(Launch::unannounced);
        let precision = host.precision.entry(launch.kernel.symbol.clone());
        let precision = Arc::clone(precision.or_insert_with(|| Arc::new(PRECISION.into())));
        let times = races::COMMON.timeline.begin(precision, shadow::forget_all_cells);
        _ = launch.times.set(times);
        Arc::clone(host.overlapping.push_mut(Arc::new(launch))) as _
    }
}

impl LaunchSubscriber for Launch {
    fn on_core_begin(self: Arc<Self>, core: Core<'_>) -> Box<dyn CoreSubscriber> {
        Box::new(CoreState::new(self, core))
    }

    fn on_end(&self, failed: bool) {
        conclusion::conclude(self, failed);
    }
}
