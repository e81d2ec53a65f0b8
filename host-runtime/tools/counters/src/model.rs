//! The counts of one kernel, as timelines and `ferry profile --json` hold them.

use std::collections::BTreeMap;

use ferry_plugin_vgpu::{MODELS, Model, Occupancy};
use serde::{Deserialize, Serialize};

/// Declares [`Counts`], whose fields all add up in the same way.
macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a line or a kernel has done. The device runtime's own work is left out.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
        #[serde(default)]
        #[non_exhaustive]
        pub struct Counts {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Counts {
            /// Adds `other`.
            pub fn add(&mut self, other: &Self) {
                $(self.$name = self.$name.saturating_add(other.$name);)*
            }

            pub(crate) fn map(&self, change: impl Fn(u64) -> u64) -> Self {
                Self { $($name: change(self.$name),)* }
            }
        }
    };
}

counts! {
    /// Accesses of global memory, each by the active lanes of one warp.
    requests,
    /// The aligned blocks of 32 bytes that those touched.
    sectors,
    /// The fewest that could have held their bytes.
    ideal_sectors,
    /// The lines of the card's cache that they touched.
    cache_lines,
    /// Accesses of shared memory, each by one warp.
    shared_requests,
    /// The passes that those took beyond the fewest possible.
    bank_conflicts,
    /// Conditional branches, each by one warp.
    branches,
    /// Those whose lanes took different ways.
    divergent_branches,
    /// Atomic updates, each by one thread.
    atomics,
    /// Those that had to wait for another lane of their request.
    contended_atomics,
    /// Instructions of LLVM's IR, each by one warp.
    instructions,
    /// The same, once for each active lane.
    thread_instructions,
    /// What threads have read from global memory.
    bytes_read,
    /// What they have written there.
    bytes_written,
    /// Arithmetic on `float` or `half`. A fused multiply-add is two operations.
    float_operations,
    /// The same on `double`.
    double_operations,
    /// Blocks taken from the device's heap.
    heap_allocations,
    /// Their sizes.
    heap_bytes,
}

impl Counts {
    /// How many cycles of one multiprocessor a sector takes, at the ratio of an H100's peaks.
    pub const SECTOR_CYCLES: u64 = 2;

    /// The mean of the lanes that took part in an instruction.
    pub fn active_lanes(&self) -> f64 {
        self.thread_instructions as f64 / self.instructions.max(1) as f64
    }

    /// A rough weight, in cycles of one multiprocessor. It serves only to rank.
    pub fn weight(&self) -> u64 {
        let memory = self.sectors.saturating_mul(Self::SECTOR_CYCLES);
        let parts = [memory, self.shared_requests, self.bank_conflicts, self.instructions / 4];
        parts.into_iter().fold(0, u64::saturating_add)
    }
}

/// The counts of one kernel, summed over its launches.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Counters {
    /// In the order of the source.
    pub lines: Vec<Line>,
    /// What holds for the whole kernel.
    #[serde(rename = "counters")]
    pub totals: Totals,
}

/// The counts of one source line. Code whose line is unknown has one with neither file nor line.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Line {
    /// Its file.
    pub file: Option<String>,
    /// From 1.
    pub line: Option<u32>,
    /// What it has done.
    #[serde(flatten)]
    pub counts: Counts,
    /// As [`Counts::active_lanes`].
    #[serde(default)]
    pub active_lanes: f64,
}

/// What holds for a whole kernel.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Totals {
    /// What it was built for, such as `sm_90`.
    pub architecture: String,
    /// The name of the [`Model`] that is most like that.
    pub card: String,
    /// The lanes of a warp there.
    pub warp_size: u32,
    /// The size of a cache line.
    pub line_bytes: u32,
    /// The most threads that the whole card keeps resident.
    pub resident_threads: u64,
    /// The launches that are summed.
    pub launches: u64,
    /// Those of which only some teams were counted, and stand for all.
    pub sampled_launches: u64,
    /// The sum of all lines.
    #[serde(flatten)]
    pub counts: Counts,
    /// The bytes of the sectors that each launch has read, and of those that it has written.
    pub distinct_bytes: u64,
    /// How often a team has passed a barrier, also in the device runtime.
    pub barriers: u64,
    /// The instructions of the device runtime, each by one warp.
    pub runtime_instructions: u64,
    /// Accesses by threads whose neighbours used the neighbouring elements.
    pub contiguous_accesses: u64,
    /// The threads that were launched.
    pub launched_threads: u64,
    /// Those that touched global memory.
    pub working_threads: u64,
    /// The accesses of global memory by single threads.
    pub thread_accesses: u64,
    /// The iterations, by single threads, of the loops that touch global memory.
    pub iterations: u64,
    /// Whether one thread of a team runs the code outside parallel regions, while the others wait.
    pub is_generic: bool,
    /// Whether it was compiled with optimisation.
    pub is_optimised: bool,
    /// What the vendor's back end gives it.
    pub resources: Option<Resources>,
    /// Why that is unknown, if it is.
    pub resources_problem: Option<String>,
    /// The threads of its largest grid.
    pub most_threads: u64,
    /// That of this grid. Without `resources`, registers are taken to suffice.
    pub occupancy: Occupancy,
    /// For each of the [`MODELS`], the nanoseconds that its peaks allow at the least.
    pub lower_bounds: BTreeMap<String, u64>,
    /// The wasteful habits that were seen.
    pub patterns: Vec<Pattern>,
}

/// What a kernel takes of a multiprocessor.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Resources {
    /// Those of each thread.
    pub registers: u32,
    /// Those of each AMD wave.
    pub scalar_registers: u32,
    /// What each thread stores because its registers do not suffice.
    pub spill_bytes: u32,
    /// The stack of each thread, with its spills.
    pub stack_bytes: u32,
    /// The static shared memory of each team.
    pub shared_bytes: u32,
}

/// A wasteful habit of one line, with one variable.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Pattern {
    /// What it is.
    pub kind: PatternKind,
    /// The line's file.
    pub file: Option<String>,
    /// The line.
    pub line: Option<u32>,
    /// As it was mapped or declared.
    pub variable: Option<String>,
    /// The bytes between neighbouring lanes; or the bytes updated; or those of each allocation.
    pub bytes: u64,
    /// The sectors, passes, updates or allocations that it took.
    pub count: u64,
    /// How many would do.
    pub ideal: u64,
}

/// A kind of [`Pattern`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum PatternKind {
    /// Lanes lie a row apart, and the elements between them get their turn later.
    Transposed,
    /// Lanes use the same member of neighbouring structures.
    Interleaved,
    /// Lanes lie so far apart in shared memory that they meet in the same banks.
    BankConflict,
    /// Many threads update a few variables atomically, and do not use the old values.
    Accumulation,
    /// The compiler has put a local variable on the heap.
    HeapLocal,
}

impl Counters {
    /// Adds more launches of the same kernel.
    pub fn merge(&mut self, other: Self) {
        let (ours, theirs) = (&mut self.totals, other.totals);
        let sums = [
            (&mut ours.launches, theirs.launches),
            (&mut ours.sampled_launches, theirs.sampled_launches),
            (&mut ours.distinct_bytes, theirs.distinct_bytes),
            (&mut ours.barriers, theirs.barriers),
            (&mut ours.runtime_instructions, theirs.runtime_instructions),
            (&mut ours.contiguous_accesses, theirs.contiguous_accesses),
            (&mut ours.launched_threads, theirs.launched_threads),
            (&mut ours.working_threads, theirs.working_threads),
            (&mut ours.thread_accesses, theirs.thread_accesses),
            (&mut ours.iterations, theirs.iterations),
        ];
        sums.into_iter().for_each(|(sum, more)| *sum = sum.saturating_add(more));
        if theirs.most_threads > ours.most_threads {
            (ours.most_threads, ours.occupancy) = (theirs.most_threads, theirs.occupancy);
        }
        ours.patterns.extend(theirs.patterns);
        self.lines.extend(other.lines);
        self.settle();
    }

    /// Joins the rows that are about the same thing, and works out all that follows from them.
    pub(crate) fn settle(&mut self) {
        let (lines, totals) = (&mut self.lines, &mut self.totals);
        lines.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        lines.dedup_by(|more, kept| {
            let is_same = (&more.file, more.line) == (&kept.file, kept.line);
            is_same.then(|| kept.counts.add(&more.counts)).is_some()
        });
        totals.counts = Counts::default();
        for line in lines {
            line.active_lanes = line.counts.active_lanes();
            totals.counts.add(&line.counts);
        }
        let key = |it: &Pattern| (it.kind, it.file.clone(), it.line, it.variable.clone(), it.bytes);
        totals.patterns.sort_by_cached_key(key);
        totals.patterns.dedup_by(|more, kept| {
            let is_same = key(more) == key(kept);
            if is_same {
                kept.count = kept.count.saturating_add(more.count);
                kept.ideal = kept.ideal.saturating_add(more.ideal);
            }
            is_same
        });
        let bound = |model: &Model| {
            let [memory, arithmetic] = totals.least_nanoseconds(model);
            (model.name.to_owned(), memory.max(arithmetic) as u64)
        };
        totals.lower_bounds = MODELS.iter().map(bound).collect();
    }
}

impl Totals {
    /// The product that the counts are for.
    pub fn model(&self) -> Option<&'static Model> {
        MODELS.iter().find(|it| it.name == self.card)
    }

    /// The time of its memory traffic, and that of its arithmetic, each at the peak of `model`.
    pub fn least_nanoseconds(&self, model: &Model) -> [f64; 2] {
        let floats = self.counts.float_operations as f64 / model.float_peak;
        let doubles = self.counts.double_operations as f64 / model.double_peak;
        [self.distinct_bytes as f64 / model.bandwidth, floats.max(doubles)]
    }

    /// The share of the card's threads that have work in a mean launch, within the kernel's occupancy.
    pub fn fill(&self) -> f64 {
        let slots = self.resident_threads.saturating_mul(self.launches).max(1);
        (self.working_threads as f64 / slots as f64).min(self.occupancy.share)
    }

    /// As [`Counts::weight`], with the device runtime's share.
    pub fn weight(&self) -> u64 {
        self.counts.weight().saturating_add(self.runtime_instructions / 4)
    }
}
