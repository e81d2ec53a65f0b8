//! Sums the launches of one kernel, and puts the result in the program's terms.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ferry_os::lock;
use ferry_plugin_vgpu::Demand;
use ferry_runtime::abi::environment::ExecutionMode;
use ferry_runtime::mapping::Variable;
use rustc_hash::FxHashMap;

use crate::backend;
use crate::launch::Counted;
use crate::model::{Counters, Counts, Line, Pattern, PatternKind, Resources, Totals};
use crate::segments::{Access, End, Operand, PlaceId, Segment, SegmentId, Start};
use crate::tally::{OperandTally, SegmentTally, Stride, Sums, Tally};
use crate::tool::Counter;

/// Lanes that lie further apart are taken to walk down a column, unless the code shows a structure.
const LARGEST_RECORD_BYTES: u64 = 256;
/// A row that is no longer, such as the corners of a cell, is a structure in all but name.
const LARGEST_TUPLE_BYTES: u64 = 64;
/// A reduction keeps a copy of its variables for each thread, which pays only for a few.
const MOST_REDUCED_BYTES: u64 = 256;

/// A pattern's kind, place, variable and bytes.
type PatternKey = (PatternKind, PlaceId, Option<String>, u64);

/// The launches of one kernel so far.
#[derive(Default)]
pub struct Sum {
    /// The launch with the most threads.
    largest: Option<Arc<Counted>>,
    resources: Option<Result<Resources, String>>,
    segments: FxHashMap<SegmentId, SegmentTally>,
    /// The count and the ideal of each.
    patterns: BTreeMap<PatternKey, (u64, u64)>,
    sums: Sums,
    totals: Totals,
}

fn threads(counted: &Counted) -> u64 {
    counted.sample.teams * counted.launch.grid.threads.map(u64::from).iter().product::<u64>()
}

impl Sum {
    /// Adds a launch that `counter` has given. Its memory must not have been freed yet.
    pub fn add(&mut self, counter: &Counter, counted: Arc<Counted>) {
        let Tally { segments, footprints, totals: sums } =
            std::mem::take(&mut *lock(&counted.tally));
        let (scale, is_sampled) = (|count| counted.sample.scale(count), counted.sample.period > 1);
        self.resources
            .get_or_insert_with(|| backend::resources(&counted.card, &counted.launch.kernel));
        self.sums.add(sums, scale);
        self.totals.launches += 1;
        self.totals.sampled_launches += u64::from(is_sampled);
        self.totals.launched_threads += threads(&counted);

        let arrays = lock(&counter.arrays);
        let array_at = |address| arrays.range(..=address).next_back().filter(|it| address < it.1.0);
        for footprint in &footprints {
            self.totals.distinct_bytes += match is_sampled {
                true => footprint.estimate(scale, |address| Some(*array_at(address)?.0)),
                false => footprint.bytes(),
            };
        }
        let global_name = |address| {
            let (&start, &(end, variable)) = array_at(address)?;
            let variable = Some(variable).filter(|it| it.is_known());
            Some(variable.or_else(|| parameter_into(&counted, start..end))?.expression.to_owned())
        };
        for (id, tally) in segments {
            let sum = self.segments.entry(id).or_default();
            sum.add_runs(&tally, scale);
            for (sum, tally) in sum.operands.iter_mut().zip(&tally.operands) {
                sum.counts.add(&tally.counts.map(scale));
            }
            for (operand, tally) in counted.code.segment(id).operands.iter().zip(&tally.operands) {
                self.add_patterns(&counted, operand, tally, &global_name);
            }
        }
        if self.largest.as_deref().is_none_or(|it| threads(it) < threads(&counted)) {
            self.largest = Some(counted);
        }
    }

    fn add_patterns(
        &mut self,
        counted: &Counted,
        operand: &Operand,
        tally: &OperandTally,
        global_name: &dyn Fn(u64) -> Option<String>,
    ) {
        let mut add = |key, count, ideal| {
            let sum: &mut (u64, u64) = self.patterns.entry(key).or_default();
            *sum = (sum.0 + counted.sample.scale(count), sum.1 + counted.sample.scale(ideal));
        };
        let counts = &tally.counts;
        match *operand {
            Operand::Access(place, access) => {
                for (&(is_shared, distance), stride) in &tally.strides {
                    let Some(kind) = kind_of(is_shared, distance, stride, &access) else {
                        continue;
                    };
                    let name = match is_shared {
                        true => shared_name(counted, stride.address),
                        false => global_name(stride.address),
                    };
                    add((kind, place, name, distance), stride.count, stride.ideal);
                }
                if let Some(at) =
                    tally.updated.as_ref().filter(|it| it.end - it.start <= MOST_REDUCED_BYTES)
                {
                    let key = (
                        PatternKind::Accumulation,
                        place,
                        global_name(at.start),
                        at.end - at.start,
                    );
                    add(key, counts.atomics, 0);
                }
            }
            Operand::Allocation(place, true) if counts.heap_allocations > 0 => {
                let bytes = counts.heap_bytes / counts.heap_allocations;
                add((PatternKind::HeapLocal, place, None, bytes), counts.heap_allocations, 0);
            }
            _ => {}
        }
    }

    /// The counts of the launches since the last call, if there were any.
    pub fn drain(&mut self) -> Option<Counters> {
        let resources = self.resources.clone();
        let Self { largest, segments, patterns, sums, totals, .. } =
            std::mem::replace(self, Self { resources: resources.clone(), ..Self::default() });
        let (largest, resources) = largest.zip(resources)?;
        let Counted { code, card, launch, .. } = &*largest;
        let (mut lines, mut iterations) = (BTreeMap::<PlaceId, Counts>::new(), 0);
        for (id, tally) in segments {
            let segment = code.segment(id);
            add_to_lines(segment, &tally, &mut lines);
            if let Start::Loop { touches_memory: true, .. } = segment.start {
                iterations += tally.threads;
            }
        }
        let line = |(place, counts)| {
            let (file, line) = code.file_and_line(place);
            Line { file, line, counts, active_lanes: 0.0 }
        };
        let pattern = |((kind, place, variable, bytes), (count, ideal))| {
            let (file, line) = code.file_and_line(place);
            Pattern { kind, file, line, variable, bytes, count, ideal }
        };
        let (model, known) = (card.model(), resources.as_ref().ok());
        let demand = Demand {
            threads: launch.grid.threads.iter().product(),
            registers: known.map_or(0, |it| it.registers),
            scalar_registers: known.map_or(0, |it| it.scalar_registers),
            shared_bytes: known.map_or(largest.static_shared_bytes, |it| it.shared_bytes.into())
                + u64::from(launch.dynamic_shared_bytes),
        };
        let totals = Totals {
            architecture: card.processor.clone(),
            card: model.name.to_owned(),
            warp_size: card.warp_size,
            line_bytes: card.line_bytes(),
            resident_threads: (model.multiprocessors * card.warp_slots() * card.warp_size).into(),
            barriers: sums.barriers,
            runtime_instructions: sums.runtime_instructions,
            contiguous_accesses: sums.contiguous_accesses,
            working_threads: sums.working_threads,
            thread_accesses: sums.thread_accesses,
            iterations,
            is_generic: launch.kernel.mode() == ExecutionMode::GENERIC,
            is_optimised: !code.unoptimised_kernels.iter().any(|it| it == launch.kernel.name()),
            resources: known.copied(),
            resources_problem: resources.as_ref().err().cloned(),
            most_threads: threads(&largest),
            occupancy: card.occupancy(demand),
            patterns: patterns.into_iter().map(pattern).collect(),
            ..totals
        };
        let mut counters = Counters { lines: lines.into_iter().map(line).collect(), totals };
        counters.settle();
        Some(counters)
    }
}

fn add_to_lines(segment: &Segment, tally: &SegmentTally, lines: &mut BTreeMap<PlaceId, Counts>) {
    for work in &segment.work {
        let counts = lines.entry(work.place).or_default();
        counts.instructions += tally.warps * u64::from(work.instructions);
        counts.thread_instructions += tally.threads * u64::from(work.instructions);
        counts.float_operations += tally.threads * u64::from(work.float_operations);
        counts.double_operations += tally.threads * u64::from(work.double_operations);
    }
    for (operand, tally) in segment.operands.iter().zip(&tally.operands) {
        if let Operand::Access(place, _) | Operand::Allocation(place, _) = *operand {
            lines.entry(place).or_default().add(&tally.counts);
        }
    }
    if let End::Branch(place) = segment.end {
        let counts = lines.entry(place).or_default();
        counts.branches += tally.warps;
        counts.divergent_branches += tally.divergences;
    }
}

fn kind_of(
    is_shared: bool,
    distance: u64,
    stride: &Stride,
    access: &Access,
) -> Option<PatternKind> {
    match () {
        () if is_shared => Some(PatternKind::BankConflict),
        () if distance == access.structure_bytes => Some(PatternKind::Interleaved),
        () if stride.sweeps && distance > LARGEST_TUPLE_BYTES => Some(PatternKind::Transposed),
        // One column, such as the edge of a grid, cannot be read any better.
        () => (distance <= LARGEST_RECORD_BYTES).then_some(PatternKind::Interleaved),
    }
}

/// CUDA and HIP name no allocations, but their kernels name the pointers that they are given.
fn parameter_into(counted: &Counted, array: Range<u64>) -> Option<&'static Variable> {
    let points_in =
        |bytes: &[u8]| bytes.try_into().is_ok_and(|it| array.contains(&u64::from_le_bytes(it)));
    let mut named = counted.launch.kernel.parameters()?.iter().filter(|it| it.variable.is_known());
    Some(
        named
            .find(|it| counted.launch.arguments.get(it.bytes.clone()).is_some_and(points_in))?
            .variable,
    )
}

fn shared_name(counted: &Counted, offset: u64) -> Option<String> {
    let (symbol, _) = counted.shared_variables.get()?.iter().find(|it| it.1.contains(&offset))?;
    let name = ferry_symbols::demangle(
        symbol.as_deref().filter(|it| !it.starts_with("llvm."))?.split('.').next()?,
    );
    let name = name.rsplit("::").next()?;
    // The compiler's name for a team's variable that it has moved there.
    Some(name.strip_suffix("_shared").unwrap_or(name).to_owned()).filter(|it| !it.is_empty())
}
