//! Adds up what the warps of a launch do, by segment.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::footprint::Footprint;
use crate::model::Counts;
use crate::replay::{Observer, lanes_of};
use crate::requests::{Request, SECTOR_BYTES, blocks};
use crate::segments::{Access, Code, End, Operand, SegmentId};
use crate::trace::Trace;

#[derive(Default)]
pub struct Tally {
    pub segments: FxHashMap<SegmentId, SegmentTally>,
    /// Of reads, and of writes.
    pub footprints: [Footprint; 2],
    pub totals: Sums,
}

/// The fields of [`Totals`](crate::Totals) that no line has.
#[derive(Clone, Copy, Default)]
pub struct Sums {
    pub barriers: u64,
    pub runtime_instructions: u64,
    pub contiguous_accesses: u64,
    pub working_threads: u64,
    pub thread_accesses: u64,
    /// The length of all traces, which is what counting costs.
    pub words: u64,
}

#[derive(Default)]
pub struct SegmentTally {
    pub warps: u64,
    pub threads: u64,
    pub divergences: u64,
    pub operands: Vec<OperandTally>,
}

#[derive(Clone, Default)]
pub struct OperandTally {
    pub counts: Counts,
    /// The global memory that it has updated, if it accumulates.
    pub updated: Option<Range<u64>>,
    /// The wasteful requests whose lanes lay evenly apart: by whether in shared memory, and the distance.
    pub strides: BTreeMap<(bool, u64), Stride>,
}

#[derive(Clone, Copy)]
pub struct Stride {
    /// Sectors or passes.
    pub count: u64,
    pub ideal: u64,
    /// The least that was used. In shared memory it is an offset.
    pub address: u64,
    /// Whether it has used more than one place within the distance.
    pub sweeps: bool,
}

impl Stride {
    fn add(&mut self, other: Self, distance: u64) {
        self.sweeps |=
            other.sweeps || !self.address.abs_diff(other.address).is_multiple_of(distance);
        (self.count, self.ideal) = (self.count + other.count, self.ideal + other.ideal);
        self.address = self.address.min(other.address);
    }
}

impl OperandTally {
    fn add_stride(&mut self, key: (bool, u64), stride: Stride) {
        self.strides.entry(key).and_modify(|it| it.add(stride, key.1)).or_insert(stride);
    }

    fn add_update(&mut self, more: Range<u64>) {
        let known = self.updated.get_or_insert(more.clone());
        *known = known.start.min(more.start)..known.end.max(more.end);
    }
}

impl Sums {
    pub fn add(&mut self, other: Self, scale: impl Fn(u64) -> u64) {
        self.barriers += scale(other.barriers);
        self.runtime_instructions += scale(other.runtime_instructions);
        self.contiguous_accesses += scale(other.contiguous_accesses);
        self.working_threads += scale(other.working_threads);
        self.thread_accesses += scale(other.thread_accesses);
        self.words += other.words;
    }
}

impl Tally {
    pub fn merge(&mut self, other: Self) {
        self.totals.add(other.totals, |it| it);
        self.footprints
            .iter_mut()
            .zip(other.footprints)
            .for_each(|(ours, theirs)| ours.merge(theirs));
        for (id, theirs) in other.segments {
            let ours = self.segments.entry(id).or_default();
            ours.add_runs(&theirs, |it| it);
            for (ours, theirs) in ours.operands.iter_mut().zip(theirs.operands) {
                ours.counts.add(&theirs.counts);
                theirs.updated.into_iter().for_each(|it| ours.add_update(it));
                theirs.strides.into_iter().for_each(|(key, it)| ours.add_stride(key, it));
            }
        }
    }
}

impl SegmentTally {
    /// Adds all but the operands of `other`, and makes room for those.
    pub fn add_runs(&mut self, other: &Self, scale: impl Fn(u64) -> u64) {
        self.warps += scale(other.warps);
        self.threads += scale(other.threads);
        self.divergences += scale(other.divergences);
        self.operands.resize_with(other.operands.len(), OperandTally::default);
    }
}

/// Where a core's shared variables are, and where a card would have them.
#[derive(Default)]
pub struct SharedMemory {
    pub block: Range<u64>,
    /// The start of each, and its offset on a card, by rising start.
    pub variables: Vec<(u64, u64)>,
}

impl SharedMemory {
    /// The variable that starts last before `address`.
    fn variable_at(&self, address: u64) -> usize {
        self.variables.partition_point(|it| it.0 <= address).saturating_sub(1)
    }

    /// Closes the gaps that the virtual GPU leaves, which matter only between different variables.
    fn pack(&self, addresses: &mut [u64]) {
        let (least, most) =
            addresses.iter().fold((u64::MAX, 0), |(a, b), &it| (a.min(it), b.max(it)));
        if self.variable_at(least) != self.variable_at(most) {
            for address in addresses {
                let (start, offset) = self.variables[self.variable_at(*address)];
                *address = address.saturating_sub(start) + offset;
            }
        }
    }
}

/// What one warp of the running team has done.
#[derive(Clone, Copy, Default)]
pub struct WarpTally {
    /// The lanes that are running the device runtime's business.
    handed_over: u64,
    pub working: u64,
    pub barriers: u64,
}

/// Buffers that are reused.
#[derive(Default)]
pub struct Scratch {
    global: Request,
    shared: Request,
    /// Where those start within their access.
    offset: u64,
    ranges: Vec<Range<u64>>,
    words: Vec<u64>,
}

/// Watches the replay of one warp.
pub struct Watch<'a> {
    pub code: &'a Code,
    pub line_bytes: u64,
    pub shared: &'a SharedMemory,
    pub tally: &'a mut Tally,
    pub warp: &'a mut WarpTally,
    pub scratch: &'a mut Scratch,
}

impl Observer for Watch<'_> {
    #[inline]
    fn on_segment(&mut self, id: SegmentId, all: u64, traces: &[Trace]) {
        let (segment, lanes) = (self.code.segment(id), all & !self.warp.handed_over);
        let totals = &mut self.tally.totals;
        totals.words += u64::from(all.count_ones()) * (1 + segment.operands.len() as u64);
        totals.runtime_instructions += u64::from(segment.runtime_instructions);
        match segment.end {
            End::Barrier => self.warp.barriers += 1,
            End::Handover => {
                let begins =
                    lanes_of(all).filter(|&it| traces[it].operand(segment.operands.len() - 1) != 0);
                self.warp.handed_over =
                    begins.fold(self.warp.handed_over & !all, |all, it| all | 1 << it);
            }
            _ => {}
        }
        if lanes == 0 {
            totals.runtime_instructions +=
                segment.work.iter().map(|it| u64::from(it.instructions)).sum::<u64>();
            return;
        }
        let Tally { segments, footprints, totals } = self.tally;
        let tally = segments.entry(id).or_insert_with(|| SegmentTally {
            operands: vec![OperandTally::default(); segment.operands.len()],
            ..SegmentTally::default()
        });
        tally.warps += 1;
        tally.threads += u64::from(lanes.count_ones());
        for (index, (operand, tally)) in
            segment.operands.iter().zip(&mut tally.operands).enumerate()
        {
            let word = |lane: usize, after: usize| traces[lane].operand(index + after);
            match operand {
                Operand::Access(_, access) => {
                    let bytes = |lane| access.bytes.unwrap_or_else(|| word(lane, 1));
                    let most =
                        access.bytes.or_else(|| lanes_of(lanes).map(bytes).max()).unwrap_or(0);
                    for offset in (0..most).step_by(access.piece_bytes as usize) {
                        let addresses = lanes_of(lanes)
                            .filter(|&it| offset < bytes(it))
                            .map(|it| (it, word(it, 0)));
                        let piece = offset..most.min(offset + access.piece_bytes);
                        self.warp.working |= self.scratch.sort(addresses, piece, self.shared);
                        self.scratch.add_global(access, self.line_bytes, tally, footprints, totals);
                        self.scratch.add_shared(access, self.shared, tally);
                    }
                }
                Operand::Allocation(..) => {
                    tally.counts.heap_allocations += u64::from(lanes.count_ones());
                    let sizes = lanes_of(lanes).map(|lane| word(lane, 0));
                    tally.counts.heap_bytes =
                        sizes.fold(tally.counts.heap_bytes, u64::saturating_add);
                }
                Operand::Number => {}
            }
        }
    }

    fn on_divergence(&mut self, id: SegmentId, lanes: u64) {
        if let Some(tally) = self.tally.segments.get_mut(&id) {
            tally.divergences += u64::from(lanes & !self.warp.handed_over != 0);
        }
    }
}

fn add_atomics(request: &Request, distinct_bytes: u64, counts: &mut Counts) {
    counts.atomics += request.lanes.len() as u64;
    counts.contended_atomics += request.lanes.len() as u64 - distinct_bytes.div_ceil(request.bytes);
}

fn length(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|it| it.end - it.start).sum()
}

impl Scratch {
    /// Makes the two requests for one `piece` of each lane's access. Returns the lanes of the global one.
    #[inline]
    fn sort(
        &mut self,
        lanes: impl Iterator<Item = (usize, u64)>,
        piece: Range<u64>,
        memory: &SharedMemory,
    ) -> u64 {
        self.offset = piece.start;
        self.global.clear(piece.end - piece.start);
        self.shared.clear(piece.end - piece.start);
        let mut global_lanes = 0;
        for (lane, address) in lanes {
            if memory.block.contains(&address) {
                self.shared.push(lane, address + piece.start);
            } else if address != 0 {
                self.global.push(lane, address + piece.start);
                global_lanes |= 1 << lane;
            }
        }
        global_lanes
    }

    #[inline]
    fn add_global(
        &mut self,
        access: &Access,
        line_bytes: u64,
        tally: &mut OperandTally,
        [read, written]: &mut [Footprint; 2],
        totals: &mut Sums,
    ) {
        let (request, ranges, counts) = (&self.global, &mut self.ranges, &mut tally.counts);
        if request.lanes.is_empty() {
            return;
        }
        request.cover(ranges);
        let (lanes, distinct) = (request.lanes.len() as u64, length(ranges));
        let (count, ideal) = (blocks(ranges, SECTOR_BYTES), distinct.div_ceil(SECTOR_BYTES));
        counts.requests += 1;
        counts.sectors += count;
        counts.ideal_sectors += ideal;
        counts.cache_lines += blocks(ranges, line_bytes);
        totals.thread_accesses += lanes;
        if lanes > 1 && distinct == lanes * request.bytes && count < 2 * ideal {
            totals.contiguous_accesses += lanes;
        }
        if access.reads {
            counts.bytes_read += lanes * request.bytes;
            read.add(ranges);
        }
        if access.writes {
            counts.bytes_written += lanes * request.bytes;
            written.add(ranges);
        }
        if access.is_update {
            add_atomics(request, distinct, counts);
        }
        if access.accumulates {
            tally.add_update(ranges[0].start..ranges[ranges.len() - 1].end);
        }
        if count >= 2 * ideal
            && let Some((distance, address)) = request.stride().filter(|it| it.0 > request.bytes)
        {
            // The pieces of one wide access are not different places of a row.
            let address = address - self.offset;
            tally.add_stride((false, distance), Stride { count, ideal, address, sweeps: false });
        }
    }

    fn add_shared(&mut self, access: &Access, memory: &SharedMemory, tally: &mut OperandTally) {
        let (request, counts) = (&mut self.shared, &mut tally.counts);
        let Some(address) = request.addresses.first().map(|it| it - memory.block.start) else {
            return;
        };
        memory.pack(&mut request.addresses);
        let conflicts = request.bank_conflicts(&mut self.words);
        counts.shared_requests += 1;
        counts.bank_conflicts += conflicts;
        if access.is_update {
            request.cover(&mut self.ranges);
            add_atomics(request, length(&self.ranges), counts);
        }
        if let Some((distance, _)) = (conflicts > 0).then(|| request.stride()).flatten() {
            tally.add_stride(
                (true, distance),
                Stride { count: 1 + conflicts, ideal: 1, address, sweeps: false },
            );
        }
    }
}
