//! What is noted of a kernel while it runs.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use ferry_plugin_vgpu::events::{Backtrace, Core, SiteId};
use ferry_runtime::mapping::{Item, SourceLocation};
use rustc_hash::FxHashMap;

use crate::guard::Guard;
use crate::memory::Subject;
use crate::position::KernelName;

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

/// One bad access.
pub struct BadAccess {
    pub problem: Problem,
    pub is_write: bool,
    pub subject: Option<Subject>,
    pub bytes: Range<usize>,
    pub base: usize,
    pub site: usize,
    pub stride: u32,
}

impl BadAccess {
    /// The memory that it was meant for, unless that is freed or unknown.
    pub fn live_extent(&self) -> Option<Range<usize>> {
        self.subject.as_ref().filter(|it| it.freed.is_none()).map(|it| it.extent.clone())
    }
}

/// The bad accesses of one site to one variable, in one launch.
pub struct Candidate {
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
    pub used_at: Option<Backtrace>,
}

/// A thread at a barrier.
#[derive(Clone)]
pub struct Waiter {
    pub barrier: SiteId,
    pub thread: u32,
    pub backtrace: Backtrace,
}

pub struct Divergence {
    pub waiting: Waiter,
    /// A thread that waits at another barrier. If there is none, `absent` never came to any.
    pub other: Option<Waiter>,
    pub absent: u32,
    pub team: u64,
    /// The teams that went wrong in this way.
    pub teams: u64,
}

impl Divergence {
    pub fn barriers(&self) -> [Option<SiteId>; 2] {
        let mut barriers = [Some(self.waiting.barrier), self.other.as_ref().map(|it| it.barrier)];
        barriers.sort_unstable();
        barriers
    }
}

#[derive(Default)]
pub struct Observations {
    pub candidates: Vec<Candidate>,
    by_cause: FxHashMap<(usize, Problem, u64), usize>,
    /// The candidates that have come to matter, in that order.
    pub confirmed: Vec<usize>,
    pub divergences: Vec<Divergence>,
    pub sampled: Vec<&'static Guard>,
}

pub struct Launch {
    pub kernel: Arc<KernelName>,
    /// Whether the kernel is written like CUDA's, and so has no parallel regions.
    pub is_bare: bool,
    /// Whether it has `nowait`, and so may have started long after its directive.
    pub is_deferred: bool,
    pub items: Vec<Item>,
    /// The blocks that it was given, and those that they point to.
    pub blocks: Vec<usize>,
    pub observations: Mutex<Observations>,
}

impl Launch {
    pub fn new(
        kernel: Arc<KernelName>,
        is_bare: bool,
        items: Vec<Item>,
        blocks: Vec<usize>,
    ) -> Self {
        Self { kernel, is_bare, is_deferred: false, items, blocks, observations: Mutex::default() }
    }

    /// The host runtime does not speak of the kernels that run constructors and destructors.
    pub fn unannounced() -> Self {
        let symbol = "the constructors and destructors of variables".to_owned();
        let kernel = KernelName { symbol, location: SourceLocation::UNKNOWN, main_thread: None };
        Self::new(Arc::new(kernel), true, Vec::new(), Vec::new())
    }
}

impl Observations {
    /// Notes a bad access of the thread that `core` runs, and returns the number of its candidate.
    pub fn candidate(&mut self, access: BadAccess, core: Core<'_>) -> usize {
        let BadAccess { problem, is_write, subject, bytes, base, site, stride } = access;
        let offsets = subject.as_ref().map_or(0..0, |it| it.offsets(&bytes));
        let cause = (site, problem, subject.as_ref().map_or(0, Subject::identity));
        let index = *self.by_cause.entry(cause).or_insert_with(|| {
            self.candidates.push(Candidate {
                problem,
                is_write,
                site,
                subject,
                address: bytes.start,
                base,
                latest: 0,
                offsets: offsets.clone(),
                stride,
                count: 0,
                backtrace: core.backtrace(),
                team: core.team(),
                thread: core.thread(),
                used_at: None,
            });
            self.candidates.len() - 1
        });
        let candidate = &mut self.candidates[index];
        candidate.offsets =
            candidate.offsets.start.min(offsets.start)..candidate.offsets.end.max(offsets.end);
        (candidate.count, candidate.latest) = (candidate.count + 1, bytes.start);
        index
    }

    /// Notes where a candidate has come to matter, unless it has before.
    pub fn confirm_at(&mut self, index: usize, used_at: impl FnOnce(&Candidate) -> Backtrace) {
        if let Some(candidate) = self.candidates.get_mut(index).filter(|it| it.used_at.is_none()) {
            candidate.used_at = Some(used_at(candidate));
            self.confirmed.push(index);
        }
    }

    /// Confirms a candidate by its own access.
    pub fn confirm(&mut self, index: usize) {
        self.confirm_at(index, |candidate| candidate.backtrace.clone());
    }

    pub fn note_divergence(&mut self, divergence: Divergence) {
        match self.divergences.iter_mut().find(|it| it.barriers() == divergence.barriers()) {
            Some(earlier) => earlier.teams += 1,
            None => self.divergences.push(divergence),
        }
    }
}
