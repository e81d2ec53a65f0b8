//! What is noted of a kernel while it runs.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use ferry_plugin_vgpu::events::{Backtrace, Core, Site, SiteId, Sites};
use ferry_runtime::mapping::{Item, SourceLocation};
use rustc_hash::FxHashMap;

use crate::guard::Guard;
use crate::host::Stamp;
use crate::memory::{Row, Subject};
use crate::position::{KernelName, Position};
use crate::race::{LaunchTimes, Record, TeamLog};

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
    UnsetLocal,
    ForeignStack,
    HostFunction,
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

/// The races between two sites, on one core in one launch. What is not summed up is of the first.
#[derive(Clone)]
pub struct Race {
    /// It has no time.
    pub later: Record,
    pub earlier: Record,
    /// Where `earlier` is from, if that is another launch which ran at the same time.
    pub other_kernel: Option<(Arc<KernelName>, Position)>,
    pub subject: Subject,
    pub first_bytes: Range<usize>,
    /// From the lowest to the highest.
    pub bytes: Range<usize>,
    pub stride: u32,
    pub count: u64,
    pub backtrace: Backtrace,
    pub team: u64,
    pub warp_size: u32,
    /// A load that may be speculated races only if its value is used.
    pub is_certain: bool,
    /// Whether each was between two stores of one value.
    pub is_same_value: bool,
    /// Whether any was.
    pub is_between_teams: bool,
    pub holds_lock: bool,
    pub has_polled: bool,
}

/// Two lanes of one warp that wait for one lock at one site.
pub struct Hazard {
    pub site: SiteId,
    pub backtrace: Backtrace,
    pub team: u64,
    pub threads: [u32; 2],
    pub count: u64,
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
    pub races: Vec<Race>,
    pub hazards: Vec<Hazard>,
    /// One for each core.
    pub teams: Vec<TeamLog>,
}

pub struct Launch {
    pub kernel: Arc<KernelName>,
    pub device: usize,
    /// Whether the kernel is written like CUDA's, and so has no parallel regions.
    pub is_bare: bool,
    /// Whether it has `nowait`, and so may have started long after its directive.
    pub is_deferred: bool,
    /// Whether it shares out a loop among teams, but one so short that a single team may get all of it.
    /// That is luck, so its locks are taken to order nothing that another team could touch as well.
    pub is_short_loop: bool,
    pub items: Vec<Item>,
    /// The blocks that it was given, and those that they point to.
    pub blocks: Vec<usize>,
    /// The same, of those that it has passed as rows.
    pub rows: Vec<Row>,
    pub observations: Mutex<Observations>,
    /// Its place among the host's operations, if another could race with it.
    pub stamp: Option<Stamp>,
    /// Set as it starts.
    pub times: OnceLock<Arc<LaunchTimes>>,
    pub sites: OnceLock<Sites>,
}

impl Launch {
    pub fn new(
        kernel: Arc<KernelName>,
        is_bare: bool,
        items: Vec<Item>,
        blocks: Vec<usize>,
    ) -> Self {
        let (observations, times, sites) = Default::default();
        Self {
            kernel,
            device: 0,
            is_bare,
            is_deferred: false,
            is_short_loop: false,
            items,
            blocks,
            rows: Vec::new(),
            observations,
            stamp: None,
            times,
            sites,
        }
    }

    pub fn times(&self) -> &Arc<LaunchTimes> {
        self.times.get().expect("the launch has started")
    }

    pub fn site_of(&self, access: Record) -> Option<&Site> {
        self.sites.get()?.get(access.site()?)
    }

    pub fn position_of(&self, access: Record) -> Position {
        self.site_of(access)
            .and_then(|it| it.line.clone())
            .map_or(Position::Unknown, Position::Line)
    }

    pub fn needs_footprint(&self) -> bool {
        self.stamp.is_some()
    }

    /// The host runtime does not speak of the kernels that run constructors and destructors.
    pub fn unannounced() -> Self {
        let symbol = "the constructors and destructors of variables".to_owned();
        let kernel = KernelName {
            api: None,
            symbol,
            location: SourceLocation::UNKNOWN,
            main_thread: None,
            calls: Default::default(),
        };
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
