//! The counting of one launch, and each core's part in it.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use ferry_os::lock;
use ferry_plugin_vgpu::Card;
use ferry_plugin_vgpu::events::{Core, CoreSubscriber, Event, LaunchSubscriber};
use ferry_runtime::KernelLaunch;

use crate::replay::Warp;
use crate::segments::Code;
use crate::tally::{Scratch, SharedMemory, Tally, WarpTally, Watch};
use crate::trace::{MOST_WORDS, TURN_WORDS, Trace};

/// The names of the two functions that compiled code calls.
pub const GROW: &str = "counters.grow";
pub const REPLAY: &str = "counters.replay";

/// The traces of cores that have left, for the next to come.
static SPARE_TRACES: Mutex<Vec<Vec<Trace>>> = Mutex::new(Vec::new());

/// Which teams of a launch are counted: one in each period.
#[derive(Clone, Copy)]
pub struct Sample {
    pub teams: u64,
    pub period: u64,
    pub first: u64,
}

impl Sample {
    fn holds(self, team: u64) -> bool {
        team % self.period == self.first
    }

    /// What `count` would be for all teams.
    pub fn scale(self, count: u64) -> u64 {
        if self.period == 1 {
            return count;
        }
        let counted = u128::from((self.teams - self.first).div_ceil(self.period));
        ((u128::from(count) * u128::from(self.teams) + counted / 2) / counted)
            .try_into()
            .unwrap_or(u64::MAX)
    }
}

/// A launch whose teams are being counted, or have been.
pub struct Counted {
    pub(crate) launch: Arc<KernelLaunch>,
    pub(crate) code: Arc<Code>,
    pub(crate) card: Card,
    pub(crate) static_shared_bytes: u64,
    pub(crate) sample: Sample,
    pub(crate) tally: Mutex<Tally>,
    /// The symbol of each shared variable, and its offsets.
    pub(crate) shared_variables: OnceLock<Vec<(Option<String>, Range<u64>)>>,
}

impl LaunchSubscriber for Counted {
    fn wants_one_core(&self) -> bool {
        self.code.racing_kernels.iter().any(|it| it == self.launch.kernel.name())
    }

    fn on_core_begin(self: Arc<Self>, core: Core<'_>) -> Box<dyn CoreSubscriber> {
        let block = core.shared_surroundings();
        let (block, mut end) = (block.start as u64..block.end as u64, 0u64);
        self.shared_variables.get_or_init(|| {
            let offset = |address: usize| address as u64 - block.start;
            let all = core.shared_memory();
            all.map(|(name, at)| (name.map(str::to_owned), offset(at.start)..offset(at.end)))
                .collect()
        });
        let packed = core.shared_memory().map(|(_, at)| {
            // A variable is aligned no better than its size allows, and to no more than the widest access.
            let offset = end.next_multiple_of(1 << (at.len() | 16).trailing_zeros());
            end = offset + at.len() as u64;
            (at.start as u64, offset)
        });
        let (shared, mut traces) = (
            SharedMemory { variables: packed.collect(), block },
            lock(&SPARE_TRACES).pop().unwrap_or_default(),
        );
        let threads = core.threads() as usize;
        traces.resize_with(traces.len().max(threads), Trace::default);
        let warps = (0..threads.div_ceil(self.card.warp_size as usize))
            .map(|_| Default::default())
            .collect();
        let (tally, scratch) = Default::default();
        Box::new(CoreCounter {
            exposed: 0,
            launch: self,
            threads,
            traces,
            warps,
            shared,
            tally,
            scratch,
        })
    }

    fn on_end(&self, _failed: bool) {}
}

/// Stands in for a launch that the program has not asked for, such as that of constructors.
#[repr(C)]
pub struct Uncounted {
    pub exposed: usize,
}

impl LaunchSubscriber for Uncounted {
    fn on_core_begin(self: Arc<Self>, _: Core<'_>) -> Box<dyn CoreSubscriber> {
        Box::new(Self { exposed: 0 })
    }

    fn on_end(&self, _failed: bool) {}
}

impl CoreSubscriber for Uncounted {
    fn on_event(&mut self, _: Core<'_>, _: Event<'_>) {}

    fn on_end(self: Box<Self>, _: Core<'_>) {}
}

#[repr(C)]
struct CoreCounter {
    /// For compiled code: the address of `traces`, or zero if the running team is not counted.
    exposed: usize,
    launch: Arc<Counted>,
    threads: usize,
    traces: Vec<Trace>,
    warps: Vec<(Warp, WarpTally)>,
    shared: SharedMemory,
    tally: Tally,
    scratch: Scratch,
}

impl CoreCounter {
    fn lanes(&self, warp: usize) -> Range<usize> {
        let size = self.launch.card.warp_size as usize;
        warp * size..self.threads.min((warp + 1) * size)
    }

    fn replay(&mut self, warp: usize, must_go_on: bool) {
        let (lanes, (replay, warp)) = (self.lanes(warp), &mut self.warps[warp]);
        let Self { launch, shared, tally, scratch, .. } = self;
        let (code, line_bytes) = (&*launch.code, launch.card.line_bytes().into());
        let mut watch = Watch { code, line_bytes, shared, tally, warp, scratch };
        replay.replay(code, &mut self.traces[lanes], must_go_on, &mut watch);
    }

    fn expose(&mut self) {
        self.exposed = self.traces.as_mut_ptr().expose_provenance();
    }
}

impl CoreSubscriber for CoreCounter {
    fn on_event(&mut self, core: Core<'_>, event: Event<'_>) {
        match event {
            Event::TeamBegin if self.launch.sample.holds(core.team()) => {
                for warp in 0..self.warps.len() {
                    let lanes = self.lanes(warp).len();
                    self.warps[warp].0.begin(lanes);
                    self.warps[warp].1 = WarpTally::default();
                }
                self.traces[..self.threads].iter_mut().for_each(Trace::clear);
                self.expose();
            }
            Event::TeamEnd if std::mem::take(&mut self.exposed) != 0 => {
                (0..self.warps.len()).for_each(|warp| self.replay(warp, true));
                let (totals, warps) = (&mut self.tally.totals, self.warps.iter().map(|it| it.1));
                totals.barriers += warps.clone().map(|it| it.barriers).max().unwrap_or(0);
                totals.working_threads +=
                    warps.map(|it| u64::from(it.working.count_ones())).sum::<u64>();
            }
            _ => {}
        }
    }

    fn on_end(self: Box<Self>, _: Core<'_>) {
        lock(&self.launch.tally).merge(self.tally);
        lock(&SPARE_TRACES).push(self.traces);
    }
}

pub fn hook(name: &str) -> Option<usize> {
    match name {
        GROW => Some(grow as *const () as usize),
        REPLAY => Some(replay as *const () as usize),
        _ => None,
    }
}

/// # Safety
/// Only compiled code calls the caller, and only while its team is counted.
unsafe fn current<'a>() -> (&'a mut CoreCounter, usize) {
    // SAFETY: the caller's promise. No event is being told meanwhile.
    unsafe {
        let core = Core::current();
        (core.subscriber(), core.thread() as usize)
    }
}

unsafe extern "C" fn grow(words: usize) {
    // SAFETY: this is such a function.
    let (counter, thread) = unsafe { current() };
    counter.traces[thread].grow(words);
    counter.expose();
}

/// The other threads of the team have just had their turn.
unsafe extern "C" fn replay() {
    // SAFETY: this is such a function.
    let (counter, thread) = unsafe { current() };
    let (warp, written) =
        (thread / counter.launch.card.warp_size as usize, counter.traces[thread].written);
    if written > TURN_WORDS {
        counter.replay(warp, written > MOST_WORDS);
        let lanes = counter.lanes(warp);
        counter.traces[lanes].iter_mut().for_each(Trace::compact);
        counter.expose();
    }
}
