//! The calls that the virtual GPU makes as images and launches come and go.

use std::ops::Range;
use std::sync::Arc;

use ferry_jit::llvm::Module;
use ferry_plugin_vgpu::events::{Core, CoreSubscriber, LaunchSubscriber, Probes, Site, Subscriber};
use ferry_runtime::plugin::{LaunchId, Result};
use rustc_hash::FxHashMap;

use super::thread::CoreState;
use super::{conclusion, hooks};
use crate::checker::checker;
use crate::explain;
use crate::instrument::{self, PADDED_PREFIX};
use crate::memory::state::VALID;
use crate::memory::{Block, Storage, Subject, shadow};
use crate::observations::Launch;

pub struct Kernels;

impl Subscriber for Kernels {
    fn name(&self) -> &str {
        "check"
    }

    fn prepare(&self, module: &mut Module<'_>) -> Result<()> {
        instrument::prepare(module)
    }

    fn wants(&self, _: &Site) -> bool {
        false
    }

    fn instrument(&self, probes: &Probes<'_>) -> String {
        instrument::instrument(probes)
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

    fn on_launch(&self, id: LaunchId) -> Arc<dyn LaunchSubscriber> {
        Arc::new(checker().host.launches.remove(&id).unwrap_or_else(Launch::unannounced))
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
