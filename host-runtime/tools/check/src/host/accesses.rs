//! The host's own loads and stores, which a program reports if it was built with `--check`.
//!
//! A read is stale if a kernel has written the bytes, the host still has what it had then, and the two differ.
//! So a store that goes unreported, as in a library, still makes the host's bytes its own.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::filter::{self, DEVICE, STALE};
use super::{HostRace, with_graph};
use crate::checker::{Checker, checker};
use crate::explain;
use crate::log::Log;
use crate::memory::state::NEWER;
use crate::memory::{Block, Mirror, Subject, Writer, overlap, readable, shadow};
use crate::observations::Launch;
use crate::position::Position;
use crate::report::Kind;

/// The results of unmapped data that are remembered. Beyond that, all are forgotten.
const MOST_LOST_BYTES: usize = 1 << 30;

/// One load, store or call in the host's code.
///
/// ```text
/// | 40: a number of its own | 22: the size of its elements, or 0 | 1: it allocates | 1: it writes |
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct HostSite(u64);

impl HostSite {
    pub(crate) const WRITES: u64 = 1;
    /// The memory holds a new variable from now on.
    pub(crate) const ALLOCATES: u64 = 2;
    const STRIDES: u64 = (1 << 22) - 1;

    pub(crate) fn new(number: u64, flags: u64) -> Self {
        Self(number << 24 | flags)
    }

    pub(crate) fn with_stride(self, bytes: u64) -> Self {
        Self(self.0 | if bytes <= Self::STRIDES { bytes << 2 } else { 0 })
    }

    pub(crate) fn word(self) -> u64 {
        self.0
    }

    pub(crate) fn stride(self) -> u32 {
        (self.0 >> 2 & Self::STRIDES) as u32
    }

    pub(crate) fn writes(self) -> bool {
        self.0 & (Self::WRITES | Self::ALLOCATES) != 0
    }

    fn allocates(self) -> bool {
        self.0 & Self::ALLOCATES != 0
    }

    /// The host's code is about to touch `range` here.
    #[inline]
    pub(crate) fn access(self, range: Range<usize>) {
        let flags = filter::flags_of(&range);
        if flags == 0 || range.is_empty() {
            return;
        }
        let may_race = flags & filter::DEFERRED != 0 && !self.allocates();
        let races = may_race
            .then(|| with_graph(|it, task| it.access(task, self, &range)))
            .flatten()
            .flatten();
        if let Some(races) = races.as_ref().filter(|it| !it.is_empty()) {
            checker().report_host_races(races);
        }
        // Whether such a read finds its results is a matter of timing.
        if flags & STALE != 0 && (races.is_none() || self.writes()) {
            checker().check_host_access(self, &range);
        }
        if flags & DEVICE != 0 {
            checker().check_device_access(self, &range);
        }
    }
}

/// What kernels had written to data that was then unmapped.
struct LostData {
    subject: Subject,
    writer: Option<Writer>,
    removed_at: Position,
    /// The key of its `lost-result`.
    key: u64,
    /// Added to a host address, it gives the device's.
    shift: usize,
    /// What the host had, and what it would have had after a copy.
    old: Vec<u8>,
    new: Vec<u8>,
}

/// The stale reads of one site from one variable.
#[derive(Clone)]
pub struct StaleRead {
    pub subject: Subject,
    pub offsets: Range<i64>,
    pub stride: u32,
    pub position: Position,
    pub writer: Option<Writer>,
    /// Where the data was unmapped, if it was.
    pub removed_at: Option<Position>,
    is_explained: bool,
}

#[derive(Default)]
pub struct Accesses {
    /// By their host addresses. No two overlap.
    lost: BTreeMap<usize, LostData>,
    lost_bytes: usize,
    reads: FxHashMap<(HostSite, u64), StaleRead>,
}

/// From the first to the last element that the host has left as it was, though the device's is `new`.
fn stale_part(
    host: &[u8],
    old: &[u8],
    new: &[u8],
    unit: usize,
    is_newer: impl Fn(Range<usize>) -> bool,
) -> Option<Range<usize>> {
    let elements = (0..host.len()).step_by(unit).map(|start| start..host.len().min(start + unit));
    let mut stale = elements.filter(|it| {
        host[it.clone()] == old[it.clone()]
            && host[it.clone()] != new[it.clone()]
            && is_newer(it.clone())
    });
    let first = stale.next()?;
    Some(first.start..stale.next_back().unwrap_or(first.clone()).end)
}

impl Accesses {
    fn lost_in(
        &mut self,
        range: &Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, &mut LostData)> {
        self.lost.range_mut(..range.end).rev().map_while(|(&start, lost)| {
            let part = overlap(range, &(start..start + lost.old.len()));
            (!part.is_empty()).then(|| (part.start - start..part.end - start, lost))
        })
    }

    /// The host's `range` now has the bytes that it is meant to have.
    pub fn replace(&mut self, range: &Range<usize>) {
        let overlapping =
            self.lost.range(..range.end).rev().map(|(&start, it)| start..start + it.old.len());
        let covered = overlapping
            .take_while(|it| it.end > range.start)
            .filter(|it| overlap(it, range) == *it);
        for extent in Vec::from_iter(covered) {
            self.lost_bytes -= extent.len();
            self.lost.remove(&extent.start);
        }
        for (part, lost) in self.lost_in(range) {
            lost.new[part.clone()].copy_from_slice(&lost.old[part]);
        }
    }

    /// Keeps what `mirror` of `block` has that the host lacks, as it is unmapped.
    pub fn keep_lost(
        &mut self,
        block: &Block,
        mirror: &Mirror,
        removed_at: &Position,
        key: u64,
    ) -> Option<()> {
        let hull = shadow::hull(mirror.extent(), NEWER, |_| true)?;
        let old = mirror.seen(&hull).or_else(|| mirror.host_bytes(&hull))?.to_vec();
        let mut new = old.clone();
        shadow::for_each_run(hull.clone(), NEWER, |run| {
            new[run.start - hull.start..][..run.len()].copy_from_slice(mirror.device_bytes(&run));
        });
        let on_host = mirror.on_host(&hull);
        let earlier = Vec::from_iter(self.lost_in(&on_host).map(|(_, it)| it.old.len()));
        let starts = Vec::from_iter(
            self.lost.range(..on_host.end).rev().take(earlier.len()).map(|it| *it.0),
        );
        starts.iter().for_each(|it| _ = self.lost.remove(it));
        self.lost_bytes = self.lost_bytes + old.len() - earlier.iter().sum::<usize>();
        if self.lost_bytes > MOST_LOST_BYTES {
            (self.lost, self.lost_bytes) = (BTreeMap::new(), old.len());
        }
        filter::add(&on_host, STALE);
        let (subject, writer) =
            (block.subject_at(hull.start), explain::last_writer(block).cloned());
        let (removed_at, shift) = (removed_at.clone(), hull.start.wrapping_sub(on_host.start));
        self.lost
            .insert(on_host.start, LostData { subject, writer, removed_at, key, shift, old, new });
        Some(())
    }

    fn note(
        &mut self,
        log: &mut Log,
        site: HostSite,
        subject: Subject,
        bytes: &Range<usize>,
        writer: Option<&Writer>,
        removed_at: Option<&Position>,
    ) {
        let (key, offsets) = ((site, subject.identity()), subject.offsets(bytes));
        let read = self.reads.entry(key).or_insert_with(|| StaleRead {
            subject,
            offsets: offsets.clone(),
            stride: site.stride(),
            position: Position::caller(),
            writer: writer.cloned(),
            removed_at: removed_at.cloned(),
            is_explained: true,
        });
        let all = read.offsets.start.min(offsets.start)..read.offsets.end.max(offsets.end);
        read.is_explained &= all == read.offsets;
        read.offsets = all;
        log.add(key, 1, || Some(explain::stale_host_read(read)));
    }

    /// Brings the ranges in the findings up to date.
    pub fn flush(&mut self, log: &mut Log) {
        for (key, read) in self.reads.iter_mut().filter(|(_, it)| !it.is_explained) {
            read.is_explained = true;
            if let Some(entry) = log.revise(key) {
                let (count, new) = (entry.finding.count, explain::stale_host_read(read));
                *entry = new;
                entry.finding.count = count;
            }
        }
    }
}

impl Checker {
    /// Has the host report its accesses of what `launch` may have written.
    pub fn watch_results(&self, launch: &Launch) {
        let blocks = launch.blocks.iter().filter_map(|&key| self.memory.get(key));
        for mirror in blocks.flat_map(|it| &it.mirrors).filter(|it| !it.is_transient) {
            shadow::for_each_run(mirror.extent(), NEWER, |run| {
                filter::add(&mirror.on_host(&run), STALE)
            });
        }
        for row in launch.rows.iter().filter(|it| shadow::some(it.extent()) & NEWER != 0) {
            filter::add(&(row.host..row.host + row.extent().len()), STALE);
        }
    }

    fn check_host_access(&mut self, site: HostSite, range: &Range<usize>) {
        let (accesses, log) = (&mut self.host.accesses, &mut self.log);
        let is_short = range.len() <= filter::WIDEST_BYTES;
        let unit = match site.stride() {
            _ if range.len() <= size_of::<u64>() => range.len(),
            0 => size_of::<u64>(),
            bytes => bytes as usize,
        };
        let host = |range: Range<usize>| match is_short {
            true => {
                // SAFETY: a short access is about to be made, or to crash, anyway.
                Some(unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) })
            }
            false => readable(ferry_runtime::plugin::HostAddr(range.start), range.len()),
        };
        for (block, mirror, part) in self.memory.mirrors_of(range) {
            let is_newer = |it: Range<usize>| {
                shadow::some(part.start + it.start..part.start + it.end) & NEWER != 0
            };
            if mirror.is_explained || !is_newer(0..part.len()) {
                continue;
            }
            let sides = (!site.writes())
                .then(|| host(mirror.on_host(&part)).zip(mirror.seen(&part)))
                .flatten();
            match sides.and_then(|(host, old)| {
                stale_part(host, old, mirror.device_bytes(&part), unit, is_newer)
            }) {
                Some(stale) => {
                    let bytes = part.start + stale.start..part.start + stale.end;
                    accesses.note(
                        log,
                        site,
                        block.subject_at(bytes.start),
                        &bytes,
                        block.writers.last(),
                        None,
                    );
                }
                None => shadow::update(part, |state| state & !NEWER),
            }
        }
        if site.writes() {
            accesses.replace(range);
        }
        let mut found = Vec::new();
        for (&start, lost) in accesses.lost.range(..range.end).rev().filter(|_| !site.writes()) {
            let part =
                Some(overlap(range, &(start..start + lost.old.len()))).filter(|it| !it.is_empty());
            let Some(part) = part else { break };
            let [old, new] =
                [&lost.old, &lost.new].map(|it| &it[part.start - start..][..part.len()]);
            if let Some(stale) =
                host(part.clone()).and_then(|host| stale_part(host, old, new, unit, |_| true))
            {
                let first = (part.start + stale.start).wrapping_add(lost.shift);
                found.push((
                    lost.subject.clone(),
                    first..first + stale.len(),
                    lost.writer.clone(),
                    lost.removed_at.clone(),
                    lost.key,
                ));
            }
        }
        for (subject, bytes, writer, removed_at, key) in found {
            if log.settings.checks.has(Kind::StaleHostRead) {
                log.revise(key).into_iter().for_each(|it| it.is_withdrawn = true);
            }
            accesses.note(log, site, subject, &bytes, writer.as_ref(), Some(&removed_at));
        }
        self.stop_watching(range);
    }

    /// Spares the host its reports on `range`, unless it still lacks something there.
    pub fn stop_watching(&mut self, range: &Range<usize>) {
        let around = filter::around(range);
        if self.memory.mirrors_of(&around).all(|(.., part)| shadow::some(part) & NEWER == 0)
            && self
                .host
                .accesses
                .lost_in(&around)
                .all(|(part, it)| it.old[part.clone()] == it.new[part])
        {
            filter::remove(&around, STALE);
        }
    }

    fn check_device_access(&mut self, site: HostSite, range: &Range<usize>) {
        if !site.allocates() {
            self.report_device_access(range.start, site.writes(), Position::caller);
        }
    }

    /// The host has touched `address`, which may be a device's.
    pub fn report_device_access(
        &mut self,
        address: usize,
        writes: bool,
        place: impl FnOnce() -> Position,
    ) {
        let block = self
            .memory
            .find(address)
            .filter(|it| it.is_exposed && it.subject.extent.contains(&address));
        if let Some(Block { subject, .. }) = block {
            let explain = || Some(explain::host_access(subject, address, writes, &place()));
            self.log.add((Kind::HostAccess, subject.identity()), 1, explain);
        }
    }

    pub fn report_host_races(&mut self, races: &[HostRace]) {
        for race in races {
            let key =
                (race.site, race.copy.position.identity(), std::ptr::from_ref(race.copy.variable));
            self.log.add(key, 1, || Some(explain::host_race(race)));
        }
    }
}
