//! The calls that the virtual GPU makes as images and launches come and go.

use std::ops::Range;
use std::sync::Arc;

use ferry_jit::llvm::Module;
use ferry_os::lock;
use ferry_plugin_vgpu::monitor::{Core, LaunchMonitor, Monitor};
use ferry_runtime::plugin::{LaunchId, Result};
use rustc_hash::FxHashMap;

use super::thread::CoreState;
use super::{hooks, verdict};
use crate::checker::checker;
use crate::evidence::Launch;
use crate::explain;
use crate::instrument::{self, PADDED_PREFIX};
use crate::memory::state::VALID;
use crate::memory::{Block, Storage, Subject, shadow};

pub struct Kernels;

impl Monitor for Kernels {
    fn name(&self) -> &str {
        "check"
    }

    fn instrument(&self, module: &mut Module<'_>) -> Result<()> {
        instrument::instrument(module)
    }

    fn symbol(&self, name: &str) -> Option<usize> {
        hooks::find(name.strip_prefix("check.")?)
    }

    fn on_load(&self, memory: Range<usize>, exports: &[(&str, Range<usize>)]) {
        let by_name: FxHashMap<_, _> = exports.iter().cloned().collect();
        shadow::fill(memory, VALID);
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

    fn on_allocate(&self, memory: Range<usize>) {
        checker().memory.add_buffer(memory);
    }

    fn on_free(&self, memory: Range<usize>) {
        checker().memory.remove(memory);
    }

    fn on_launch(&self, id: LaunchId) -> Arc<dyn LaunchMonitor> {
        Arc::new(checker().host.launches.remove(&id).unwrap_or_else(Launch::unannounced))
    }
}

impl LaunchMonitor for Launch {
    fn on_core_begin(self: Arc<Self>, core: Core<'_>) {
        core.shared_memory().for_each(|(_, extent)| shadow::fill(extent, VALID));
        CoreState::begin(self, core);
    }

    fn on_team_end(&self, core: Core<'_>) {
        // SAFETY: the core has begun, and no hook is running on it.
        let divergence = unsafe { CoreState::current() }.barriers.end_team(core.team());
        divergence.into_iter().for_each(|it| lock(&self.evidence).note_divergence(it));
    }

    fn on_driver_read(&self, memory: Range<usize>) {
        shadow::note_read(memory);
    }

    fn on_core_end(&self, core: Core<'_>) {
        core.shared_memory().for_each(|(_, extent)| shadow::fill(extent, 0));
        // SAFETY: the core has begun, and no kernel code is left to run on it.
        let state = unsafe { CoreState::end() };
        lock(&self.evidence).sampled.extend(state.sampled);
    }

    fn on_end(&self, failed: bool) {
        verdict::pass(self, failed);
    }
}
