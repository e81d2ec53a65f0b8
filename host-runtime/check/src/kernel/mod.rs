//! Watches the virtual GPU's images and launches.

mod access;
mod barriers;
mod heap;
mod hooks;

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::ptr;
use std::sync::{Arc, Mutex};

use ferry_jit::llvm::Module;
use ferry_plugin_vgpu::monitor::{Backtrace, Core, LaunchMonitor, Monitor};
use ferry_runtime::mapping::{Item, SourceLocation, Variable};
use ferry_runtime::plugin::Result;
use rustc_hash::FxHashMap;

use crate::instrument::{self, PADDED_PREFIX};
use crate::memory::state::VALID;
use crate::memory::{Block, Storage, Subject, pages, shadow};
use crate::site::Site;
use crate::{Checker, checker, explain, lock};
pub use barriers::Divergence;

/// Which kernel something happened in.
pub struct KernelName {
    pub symbol: String,
    pub location: &'static SourceLocation,
    /// The thread that runs the sequential code of a generic kernel.
    pub main_thread: Option<u32>,
}

impl KernelName {
    /// The number by which OpenMP knows the hardware's `thread`.
    pub fn label(&self, thread: u32) -> u32 {
        if Some(thread) == self.main_thread { 0 } else { thread }
    }
}

/// What can be wrong with a kernel's access, or its call of `free`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Problem {
    Stale,
    Unset,
    Outside,
    Freed,
    Unmapped,
    FreedTwice,
    NeverAllocated,
}

/// The bad accesses of one site to one variable, in one launch.
pub struct Suspect {
    pub problem: Problem,
    pub is_write: bool,
    pub site: usize,
    /// None for memory that is not the device's.
    pub subject: Option<Subject>,
    /// The first bad byte, and the pointer that its address came from.
    pub address: usize,
    pub base: usize,
    /// The latest bad byte.
    pub latest: usize,
    /// From the lowest bad byte to the highest, in the subject.
    pub offsets: Range<i64>,
    pub stride: u32,
    pub count: u64,
    pub backtrace: Backtrace,
    pub team: u64,
    pub thread: u32,
    /// Where it came to matter: for a load, where its value was used.
    pub proof: Option<Backtrace>,
}

#[derive(Default)]
struct Evidence {
    suspects: Vec<Suspect>,
    by_cause: FxHashMap<(usize, Problem, u64), usize>,
    /// The suspects that have their proof, in that order.
    proven: Vec<usize>,
    divergences: Vec<Divergence>,
    sampled: Vec<&'static Site>,
}

pub struct Launch {
    pub kernel: Arc<KernelName>,
    /// Whether the kernel is written like CUDA's, and so has no parallel regions.
    is_bare: bool,
    pub items: Vec<Item>,
    /// The blocks that it was given, and those that they point to.
    pub blocks: Vec<usize>,
    evidence: Mutex<Evidence>,
}

/// What one core keeps during a launch.
struct CoreState {
    launch: Arc<Launch>,
    barriers: barriers::Barriers,
    sampled: Vec<&'static Site>,
    /// An address that was just reported as made from a bad value, which explains where it leads.
    explained: Option<usize>,
}

// Neither has a destructor, since kernels may run while their thread ends.
thread_local! {
    static ANNOUNCED: ManuallyDrop<Cell<Option<Launch>>> = const { ManuallyDrop::new(Cell::new(None)) };
    static CORE: Cell<*mut CoreState> = const { Cell::new(ptr::null_mut()) };
}

impl Launch {
    /// Describes the launch that this thread makes next.
    pub fn announce(kernel: Arc<KernelName>, is_bare: bool, items: Vec<Item>, blocks: Vec<usize>) {
        ANNOUNCED.with(|it| {
            it.set(Some(Self { kernel, is_bare, items, blocks, evidence: Mutex::default() }))
        });
    }

    /// The host runtime does not speak of the kernels that run constructors and destructors.
    fn unannounced() -> Self {
        let symbol = "the constructors and destructors of variables".to_owned();
        let kernel =
            Arc::new(KernelName { symbol, location: SourceLocation::UNKNOWN, main_thread: None });
        Self {
            kernel,
            is_bare: true,
            items: Vec::new(),
            blocks: Vec::new(),
            evidence: Mutex::default(),
        }
    }
}

impl Evidence {
    fn prove(&mut self, index: usize, proof: impl FnOnce(&Suspect) -> Backtrace) {
        if let Some(suspect) = self.suspects.get_mut(index).filter(|it| it.proof.is_none()) {
            suspect.proof = Some(proof(suspect));
            self.proven.push(index);
        }
    }
}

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

    fn on_launch(&self) -> Arc<dyn LaunchMonitor> {
        Arc::new(ANNOUNCED.with(|it| it.take()).unwrap_or_else(Launch::unannounced))
    }
}

impl LaunchMonitor for Launch {
    fn on_core_begin(self: Arc<Self>, core: Core<'_>) {
        core.shared_memory().for_each(|(_, extent)| shadow::fill(extent, VALID));
        let barriers = barriers::Barriers::new(core.threads(), self.is_bare);
        CORE.set(Box::into_raw(Box::new(CoreState {
            launch: self,
            barriers,
            sampled: Vec::new(),
            explained: None,
        })));
    }

    fn on_team_end(&self, core: Core<'_>) {
        // SAFETY: the core has begun, and no hook is running on it.
        let divergence = unsafe { &mut *CORE.get() }.barriers.end_team(core.team());
        divergence.into_iter().for_each(|it| self.note_divergence(it));
    }

    fn on_core_end(&self, core: Core<'_>) {
        core.shared_memory().for_each(|(_, extent)| shadow::fill(extent, 0));
        // SAFETY: `on_core_begin` made this box on this thread, and no kernel code is left to use it.
        let state = unsafe { Box::from_raw(CORE.replace(ptr::null_mut())) };
        lock(&self.evidence).sampled.extend(state.sampled);
    }

    fn on_end(&self, failed: bool) {
        let mut evidence = mem::take(&mut *lock(&self.evidence));
        evidence.sampled.iter().for_each(|site| site.disarm());
        // A load that crashed never got to be used.
        for index in (0..evidence.suspects.len()).filter(|_| failed) {
            let latest = evidence.suspects[index].latest;
            if !pages::is_readable(&(latest..latest.saturating_add(1)))
                || latest > isize::MAX as usize
            {
                evidence.prove(index, |suspect| suspect.backtrace.clone());
            }
        }
        let Checker { memory, log, .. } = &mut *checker();
        for suspect in evidence.proven.iter().map(|&index| &evidence.suspects[index]) {
            let mut block = memory.find_mut(suspect.address);
            if let Some(block) = &mut block {
                block.was_read_unset |= suspect.problem == Problem::Unset;
                block.was_read_stale |= suspect.problem == Problem::Stale;
            }
            let is_about_contents = matches!(suspect.problem, Problem::Stale | Problem::Unset);
            if is_about_contents
                && block.is_some_and(|it| it.mirrors.iter().any(|it| it.is_explained))
            {
                continue;
            }
            let key = (
                suspect.problem,
                suspect.site,
                suspect.subject.as_ref().map(Subject::identity),
                &self.kernel.symbol,
            );
            log.add(key, suspect.count, || Some(explain::access(suspect, self, memory)));
        }
        for &key in self.blocks.iter().filter(|_| failed) {
            let mirrors = memory.find_mut(key).into_iter().flat_map(|it| &mut it.mirrors);
            mirrors.for_each(|mirror| mirror.is_explained = true);
        }
        for divergence in &evidence.divergences {
            let key = (divergence.barriers(), &self.kernel.symbol);
            log.add(key, divergence.teams, || Some(explain::divergence(divergence, &self.kernel)));
        }
    }
}

impl Launch {
    fn note_divergence(&self, divergence: Divergence) {
        let divergences = &mut lock(&self.evidence).divergences;
        match divergences.iter_mut().find(|it| it.barriers() == divergence.barriers()) {
            Some(earlier) => earlier.teams += 1,
            None => divergences.push(divergence),
        }
    }
}

/// The shared variable or dynamic shared memory that `address`, derived from `base`, was meant for.
fn shared_subject(core: Core<'_>, address: usize, base: usize) -> Option<Subject> {
    let distance = |extent: &Range<usize>| match extent.start == base || extent.contains(&base) {
        true => 0,
        false => 1 + extent.start.saturating_sub(address).max(address.saturating_sub(extent.end)),
    };
    let (name, extent) = core.shared_memory().min_by_key(|(_, extent)| distance(extent))?;
    Some(match name {
        Some(name) if name.contains("_shared") => {
            Subject::new(Storage::Shared, Variable::UNKNOWN, extent)
        }
        Some(name) => Subject::new(Storage::Shared, explain::variable_named(name), extent),
        None => Subject::new(Storage::DynamicShared, Variable::UNKNOWN, extent),
    })
}
