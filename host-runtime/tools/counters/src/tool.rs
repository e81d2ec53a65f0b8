//! Attaches to the runtime, and chooses the teams that are counted.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use ferry_jit::llvm::Module;
use ferry_os::lock;
use ferry_plugin_vgpu::Card;
use ferry_plugin_vgpu::events::{Launch, LaunchSubscriber, Probes, Site, Subscriber};
use ferry_runtime::mapping::{MappingEvent, Variable};
use ferry_runtime::plugin::{LaunchId, Result};
use ferry_runtime::{Context, Event, KernelLaunch, Operation, PluginKind, Tool};
use rustc_hash::FxHashMap;

use crate::instrument;
use crate::launch::{self, Counted, Sample, Uncounted};
use crate::segments::Code;

/// A sample has one team in this many. It is a prime, so as not to keep step with the rows of a grid.
const PERIOD: u64 = 17;
/// A launch with this many threads or iterations is sampled.
const LARGE_THREADS: u64 = 1 << 20;
const LARGE_TRIP_COUNT: u64 = 1 << 22;
/// So is any launch of a kernel whose traces have had this many words.
const BUDGET_WORDS: u64 = 1 << 24;

/// How many teams are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// All while that is cheap, and otherwise a sample.
    Sampled,
    /// All.
    Exact,
}

/// Counts every launch on the virtual GPU.
pub struct Counter {
    coverage: Coverage,
    state: Mutex<State>,
    /// The end and name of each block of device memory, by its start.
    pub(crate) arrays: Mutex<BTreeMap<u64, (u64, &'static Variable)>>,
}

#[derive(Default)]
struct State {
    /// By the address of each image.
    code: FxHashMap<usize, Arc<Code>>,
    announced: FxHashMap<LaunchId, Arc<KernelLaunch>>,
    counted: FxHashMap<LaunchId, Arc<Counted>>,
    /// The launches so far of each kernel, and the words of their traces.
    spent: FxHashMap<String, (u64, u64)>,
}

impl Counter {
    /// Starts to count the images that load from now on.
    pub fn attach(coverage: Coverage) -> &'static Self {
        let (state, arrays) = Default::default();
        let counter = &*Box::leak(Box::new(Self { coverage, state, arrays }));
        ferry_runtime::attach(Box::leak(Box::new(Attachment(counter))));
        counter
    }

    /// What was counted in a launch that has ended, if it ran on the virtual GPU. Each is given once.
    pub fn take(&self, launch: &KernelLaunch) -> Option<Arc<Counted>> {
        let state = &mut *lock(&self.state);
        let counted = state.counted.remove(&launch.id)?;
        let (launches, words) = state.spent.entry(launch.kernel.name().to_owned()).or_default();
        (*launches, *words) = (*launches + 1, *words + lock(&counted.tally).totals.words);
        Some(counted)
    }

    fn sample(&self, launch: &KernelLaunch, (launches, words): (u64, u64)) -> Sample {
        let count =
            |extents: [u32; 3]| extents.iter().fold(1u64, |all, &it| all.saturating_mul(it.into()));
        let teams = count(launch.grid.teams);
        let is_costly = teams.saturating_mul(count(launch.grid.threads)) >= LARGE_THREADS
            || launch.request.trip_count >= LARGE_TRIP_COUNT
            || words >= BUDGET_WORDS;
        let period =
            if is_costly && self.coverage == Coverage::Sampled { PERIOD.min(teams) } else { 1 };
        // Each launch has other teams, and the first leaves out the edge of the grid.
        Sample { teams, period, first: (launches + period / 2) % period }
    }
}

struct Attachment(&'static Counter);

impl Tool for Attachment {
    fn on_event(&self, context: &Context, event: &Event<'_>) {
        if context.device.kind() != PluginKind::Vgpu {
            return;
        }
        let arrays = || lock(&self.0.arrays);
        match event {
            Event::Submitting(_, Operation::Launch(launch)) => {
                lock(&self.0.state).announced.insert(launch.id, Arc::clone(launch));
            }
            Event::Submitted(_, Operation::Allocate(it)) => {
                arrays().insert(it.address.0, (it.address.0 + it.bytes as u64, it.variable));
            }
            Event::Submitted(_, Operation::Free(it)) => {
                arrays()
                    .extract_if(it.address.0..it.address.0 + it.bytes as u64, |_, _| true)
                    .for_each(drop);
            }
            // A variable of the image has no allocation.
            Event::Mapping(MappingEvent::Created(it)) if it.variable.is_known() => {
                arrays()
                    .entry(it.device.0)
                    .or_insert((it.device.0 + it.host.bytes() as u64, it.variable));
            }
            _ => {}
        }
    }

    fn subscriber(&self) -> Option<&'static dyn Subscriber> {
        Some(self.0)
    }
}

impl Subscriber for Counter {
    fn name(&self) -> &str {
        "counters"
    }

    fn prepare(&self, module: &mut Module<'_>, card: &Card) -> Result<()> {
        instrument::prepare(module, card)
    }

    fn wants(&self, _: &Site) -> bool {
        false
    }

    fn wants_meetings(&self) -> bool {
        false
    }

    fn wants_card_grids(&self) -> bool {
        true
    }

    fn instrument(&self, probes: &Probes<'_>) -> String {
        let code = instrument::instrument(probes);
        probes.set_note(serde_json::to_string(&code).expect("it has no maps"));
        String::new()
    }

    fn symbol(&self, name: &str) -> Option<usize> {
        launch::hook(name)
    }

    fn on_unload(&self, memory: Range<usize>) {
        lock(&self.state).code.remove(&memory.start);
    }

    fn on_launch(&self, about: &Launch<'_>) -> Arc<dyn LaunchSubscriber> {
        let state = &mut *lock(&self.state);
        let Some(launch) = state.announced.remove(&about.id) else {
            return Arc::new(Uncounted { exposed: 0 });
        };
        let read = || serde_json::from_str(about.note).expect("this build of Ferry wrote it");
        let spent = state.spent.get(launch.kernel.name()).copied().unwrap_or_default();
        let counted = Arc::new(Counted {
            code: Arc::clone(state.code.entry(about.image).or_insert_with(|| Arc::new(read()))),
            card: about.card.clone(),
            static_shared_bytes: about.static_shared_bytes,
            sample: self.sample(&launch, spent),
            launch,
            tally: Mutex::default(),
            shared_variables: Default::default(),
        });
        state.counted.insert(about.id, Arc::clone(&counted));
        counted
    }
}
