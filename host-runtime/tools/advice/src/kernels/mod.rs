//! Turns the counts of a kernel into advice.
//!
//! Waste is weighed in cycles of one multiprocessor, as [`Counts::weight`] does. The weights are rough,
//! and serve only to rank.

mod remedies;

use std::cmp::Reverse;

use ferry_counters::{Counts, Pattern, PatternKind, Totals};
use remedies::Dialect;

use crate::report::bare_name;
use crate::{Advice, Cost, Kernel, Kind, Place, Step};

/// Updates of one address pass one at a time, while every multiprocessor waits.
const ATOMIC_CYCLES: u64 = 128;
/// An allocation and its release take several atomics in global memory.
const ALLOCATION_CYCLES: u64 = 1000;
/// Each barrier of a generic team idles all its warps.
const BARRIER_CYCLES: u64 = 64;
/// Waste draws no advice below this many cycles, or below one part in so many of its kernel or program.
const LEAST_WASTE: u64 = 128;
const LEAST_SHARE_OF_KERNEL: u64 = 10;
const LEAST_SHARE_OF_PROGRAM: u64 = 1000;

/// A kernel whose threads fill less of the card has too few...
const LEAST_FILL: f64 = 0.125;
/// ... if each also runs this many iterations, or if this many threads idle for each that works.
const SPARE_WORK: u64 = 16;
/// An iteration with more accesses than this is taken for several that were unrolled.
const ITERATION_ACCESSES: u64 = 16;
/// A launch with fewer accesses is over before a larger grid would have started.
const FEWEST_ACCESSES: u64 = 4096;

struct Finding {
    kind: Kind,
    waste: u64,
    /// The worst pattern first.
    patterns: Vec<Pattern>,
    message: String,
    steps: Vec<Step>,
}

pub fn advise(kernels: &[Kernel]) -> Vec<Advice> {
    let weights = kernels.iter().flat_map(|it| &it.counters).map(|it| it.totals.weight());
    let least = LEAST_WASTE.max(weights.fold(0, u64::saturating_add) / LEAST_SHARE_OF_PROGRAM);
    kernels.iter().flat_map(|it| advise_on(it, least)).collect()
}

fn advise_on(kernel: &Kernel, least_waste: u64) -> Vec<Advice> {
    let Some(totals) = kernel.counters.as_ref().map(|it| &it.totals) else { return Vec::new() };
    let start = kernel.start();
    let least_waste = least_waste.max(totals.weight() / LEAST_SHARE_OF_KERNEL);
    let judge = Judge { totals, least_waste, dialect: Dialect::of(kernel, &start) };
    let (mut strided, mut small) = (judge.strided(), judge.small_grid());
    // One change to the loops cures both.
    if let Some(strided) = &mut strided
        && let Some(small) = small.take()
    {
        strided.waste = strided.waste.saturating_add(small.waste);
        strided.message += &format!(", and {}", small.message);
    }
    let findings = [
        strided,
        small,
        judge.interleaved(),
        judge.banks(),
        judge.atomics(),
        judge.generic(),
        judge.heap(),
    ];
    let advice = |Finding { kind, waste, patterns, message, steps }: Finding| {
        let worst = patterns.first();
        let place = match worst.filter(|it| it.line.is_some()) {
            Some(it) => Place { file: it.file.clone(), line: it.line, ..start.clone() },
            None => start.clone(),
        };
        let expression = worst.and_then(|it| it.variable.clone());
        let count = if patterns.is_empty() { totals.launches } else { excess(&patterns) };
        Advice {
            kind,
            variable: expression.as_deref().map(|it| bare_name(it).to_owned()),
            expression,
            place,
            cost: Cost { count, ..Cost::default() },
            estimated: totals.sampled_launches > 0,
            waste: Some(waste),
            message,
            directive: steps.first().map(|it| it.code.clone()).unwrap_or_default(),
            steps,
        }
    };
    findings.into_iter().flatten().filter(|it| it.waste >= least_waste).map(advice).collect()
}

fn sum(patterns: &[Pattern], field: fn(&Pattern) -> u64) -> u64 {
    patterns.iter().map(field).fold(0, u64::saturating_add)
}

fn excess(patterns: &[Pattern]) -> u64 {
    sum(patterns, |it| it.count.saturating_sub(it.ideal))
}

/// The bare names, each once.
fn names(patterns: &[Pattern]) -> Vec<&str> {
    let mut names = Vec::new();
    for name in patterns.iter().filter_map(|it| it.variable.as_deref()).map(bare_name) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Such as "`a`, `b` and `c`", or else `unnamed`.
fn listed(patterns: &[Pattern], unnamed: &str) -> String {
    let quoted = Vec::from_iter(names(patterns).iter().map(|it| format!("`{it}`")));
    match &quoted[..] {
        [] => unnamed.to_owned(),
        [only] => only.clone(),
        [a, b, c, rest @ ..] if rest.len() > 1 => format!("{a}, {b}, {c} and {} more", rest.len()),
        [others @ .., last] => format!("{} and {last}", others.join(", ")),
    }
}

struct Judge<'a> {
    totals: &'a Totals,
    least_waste: u64,
    dialect: Dialect,
}

impl Judge<'_> {
    /// A finding on the patterns of `kind`, of which each needless unit costs `cycles`.
    fn on_patterns(
        &self,
        (pattern, kind): (PatternKind, Kind),
        cycles: u64,
        explain: impl FnOnce(&[Pattern]) -> Option<(String, Vec<Step>)>,
    ) -> Option<Finding> {
        let mut patterns =
            Vec::from_iter(self.totals.patterns.iter().filter(|it| it.kind == pattern).cloned());
        patterns.sort_by_key(|it| Reverse(it.count.saturating_sub(it.ideal)));
        let waste =
            Some(excess(&patterns).saturating_mul(cycles)).filter(|&it| it >= self.least_waste)?;
        let (message, steps) = explain(&patterns)?;
        Some(Finding { kind, waste, patterns, message, steps })
    }

    fn on_sectors(
        &self,
        kinds: (PatternKind, Kind),
        remedy: impl FnOnce(&[Pattern]) -> Vec<Step>,
    ) -> Option<Finding> {
        self.on_patterns(kinds, Counts::SECTOR_CYCLES, |all| {
            let message = format!(
                "neighbouring threads use {} {} bytes apart, which takes {} sectors where {} would do",
                listed(all, "an array"),
                all[0].bytes,
                sum(all, |it| it.count),
                sum(all, |it| it.ideal)
            );
            Some((message, remedy(all)))
        })
    }

    fn strided(&self) -> Option<Finding> {
        self.on_sectors((PatternKind::Transposed, Kind::StridedAccess), |all| {
            // A swap would give each contiguous access a sector of its own.
            match self.totals.contiguous_accesses >= excess(all) {
                true => self.dialect.transpose(&listed(all, "the array")),
                false => self.dialect.swap_loops(),
            }
        })
    }

    fn interleaved(&self) -> Option<Finding> {
        let kinds = (PatternKind::Interleaved, Kind::ArrayOfStructures);
        self.on_sectors(kinds, |all| self.dialect.split_structures(&listed(all, "the array")))
    }

    fn banks(&self) -> Option<Finding> {
        self.on_patterns((PatternKind::BankConflict, Kind::BankConflict), 1, |all| {
            let (array, stride) = (listed(all, "a shared array"), all[0].bytes);
            let message = format!(
                "neighbouring threads use {array} {stride} bytes apart, which takes {} passes through \
                 the banks of shared memory where {} would do",
                sum(all, |it| it.count),
                sum(all, |it| it.ideal)
            );
            Some((message, self.dialect.avoid_banks(&listed(all, "the array"), stride)))
        })
    }

    fn atomics(&self) -> Option<Finding> {
        self.on_patterns((PatternKind::Accumulation, Kind::ContendedAtomic), ATOMIC_CYCLES, |all| {
            // An update for each warp or team is what a reduction comes to.
            let warps = self.totals.launched_threads / u64::from(self.totals.warp_size.max(1));
            (all[0].count >= warps.saturating_mul(4)).then(|| {
                let (variables, updates) = (listed(all, "one variable"), sum(all, |it| it.count));
                let message = format!(
                    "threads update {variables} atomically {updates} times, one after another"
                );
                (message, self.dialect.reduce(all))
            })
        })
    }

    fn heap(&self) -> Option<Finding> {
        self.on_patterns((PatternKind::HeapLocal, Kind::HeapLocal), ALLOCATION_CYCLES, |all| {
            let (bytes, times) = (all[0].bytes, sum(all, |it| it.count));
            let message = format!(
                "a local variable of {bytes} bytes is taken from the device's heap {times} times, as \
                 other threads might reach it"
            );
            Some((message, remedies::keep_local()))
        })
    }

    fn small_grid(&self) -> Option<Finding> {
        let Totals { working_threads: working, launches, iterations, launched_threads, .. } =
            *self.totals;
        let fill =
            working as f64 / self.totals.resident_threads.saturating_mul(launches).max(1) as f64;
        let [repeats, idlers, accesses] =
            [iterations, launched_threads, self.totals.thread_accesses]
                .map(|it| it / working.max(1));
        let repeats =
            if repeats > 1 { repeats.max(accesses / ITERATION_ACCESSES) } else { repeats };
        let is_small = working > 0
            && fill < LEAST_FILL
            && repeats.max(idlers) >= SPARE_WORK
            && self.totals.thread_accesses / launches.max(1) >= FEWEST_ACCESSES;
        is_small.then(|| {
            let (threads, percent) = (working / launches.max(1), 100.0 * fill);
            let decimals = (-percent.log10()).ceil().max(0.0) as usize;
            let message = format!(
                "{threads} {} work, which fills {percent:.decimals$}% of an {}",
                if threads == 1 { "thread has" } else { "threads have" },
                self.totals.card
            );
            let slowdown = (LEAST_FILL / fill).min(repeats.max(idlers) as f64);
            let waste = (self.totals.counts.weight() as f64 * slowdown) as u64;
            let steps = self.dialect.widen(idlers >= SPARE_WORK);
            Finding { kind: Kind::SmallGrid, waste, patterns: Vec::new(), message, steps }
        })
    }

    fn generic(&self) -> Option<Finding> {
        let Totals { is_generic, barriers, working_threads, launched_threads, .. } = *self.totals;
        // With no parallel region, the other threads of a team only wait for its end.
        (is_generic && working_threads.saturating_mul(SPARE_WORK) > launched_threads).then(|| Finding {
            kind: Kind::GenericKernel,
            waste: barriers.saturating_mul(BARRIER_CYCLES),
            patterns: Vec::new(),
            message: format!(
                "the kernel stays generic: one thread of each team runs the code outside `parallel`, \
                 and wakes the others through {barriers} barriers"
            ),
            steps: self.dialect.make_spmd(self.totals.is_optimised),
        })
    }
}
