//! Finds races between operations: kernels, copies and the ends of mappings that the host does not order.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::mapping::{Counts, HostRange, Item, Mapping, MappingEvent};
use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{ConstructKind, Context, Event, Operation, Purpose, Timeline, Transfer};
use rustc_hash::FxBuildHasher;

use crate::checker::Checker;
use crate::explain::{self, Party};
use crate::host::{self, Footprint, Role, Stamp, Touched, Use};
use crate::kernel::COMMON;
use crate::memory::{Block, Storage, Subject, extent, overlap, readable};
use crate::observations::{Launch, Race};
use crate::position::{KernelName, Position};
use crate::race::{self, Rank};
use crate::report::Kind;

/// The operations that a later one is compared with.
const MOST_FOOTPRINTS: usize = 1024;
/// How much of each end of the host's data tells it from other data that comes to lie there.
const HASHED_BYTES: usize = 256;

fn hash_of_host(range: Range<usize>) -> Option<u64> {
    let bytes = range.len().min(HASHED_BYTES);
    let [first, last] = [range.start, range.end - bytes].map(|it| readable(HostAddr(it), bytes));
    Some(FxBuildHasher.hash_one((first?, last?)))
}

/// Nothing of `block` as yet. A launch's own copies cannot race with another operation.
fn untouched(block: &Block, role: Role) -> Option<Touched> {
    let mirror = block.mirrors.first().filter(|_| block.subject.storage != Storage::Explicit);
    let shift = mirror.map_or(0, |it| it.host.begin.0.wrapping_sub(it.device));
    let mapping = mirror.map(|it| (it.born_in, None));
    let touched =
        Touched { role, subject: block.subject.clone(), shift, mapping, runs: Default::default() };
    let is_shared =
        mirror.is_some() || matches!(block.subject.storage, Storage::Explicit | Storage::Global);
    (block.is_live() && is_shared).then_some(touched)
}

/// Whichever of two operations comes first, they are one finding.
fn key(subject: &Subject, mut parties: [u64; 2]) -> impl std::hash::Hash + use<> {
    parties.sort_unstable();
    (Kind::DataRace, std::ptr::from_ref(subject.variable), parties)
}

fn identity(kernel: &KernelName) -> u64 {
    FxBuildHasher.hash_one(&kernel.symbol)
}

impl Checker {
    pub(super) fn follow_order(&mut self, context: &Context, event: &Event<'_>) {
        match *event {
            Event::ConstructBegin(_) => {
                let stamp = self.stamp(context);
                let construct = self.host.construct(context);
                (construct.operation, construct.stamp) =
                    (stamp.as_ref().map(|it| it.number), stamp);
            }
            Event::Mapping(MappingEvent::Found { item, mapping, counts, entering, .. }) => {
                self.note_clause(context, item, mapping, counts, entering);
            }
            Event::ConstructEnd => self.end_construct(context),
            Event::Submitting(_, operation) if context.construct.is_none() => {
                self.note_call(context, operation)
            }
            Event::Follows { later, earlier } => {
                let host = &mut self.host;
                host.streams.follow(later, earlier);
                if later == Timeline::Host {
                    host.footprints.retain(|it| {
                        !it.stamp.is_of_streams() || host.streams.is_pending(&it.stamp)
                    });
                    self.guard_in_flight();
                }
            }
            Event::HostFunction(stream) => self.host.streams.note_host_function(stream),
            _ => {}
        }
    }

    /// `None` if everything before the operation is ordered with it, and everything after it will be.
    pub(super) fn stamp(&mut self, context: &Context) -> Option<Stamp> {
        if context.api.is_some() {
            let stream =
                Timeline::Stream(context.device.number(), context.queue.unwrap_or_default());
            return Some(self.host.streams.stamp(stream, context.api));
        }
        // OpenMP's own work waits for no stream of CUDA's or HIP's.
        self.stamp_among_tasks(context.construct.is_some_and(|it| it.nowait)).or_else(|| {
            let host = &mut self.host;
            let is_any_pending =
                host.footprints.iter().any(|it| host.streams.is_pending(&it.stamp));
            is_any_pending.then(|| host.streams.stamp(Timeline::Host, None))
        })
    }

    fn stamp_among_tasks(&mut self, has_nowait: bool) -> Option<Stamp> {
        let (stamp, is_exposed) = host::stamp(has_nowait)?;
        let footprints = &mut self.host.footprints;
        if !is_exposed {
            footprints
                .retain(|it| it.stamp.root != stamp.root || !stamp.known.contains(it.stamp.number));
        }
        (is_exposed || footprints.iter().any(|it| it.stamp.root == stamp.root)).then_some(stamp)
    }

    /// What a clause would do if no `nowait` kernel held the data just now, since that is a matter of timing.
    fn note_clause(
        &mut self,
        context: &Context,
        item: &Item,
        mapping: &Mapping,
        counts: Counts,
        entering: bool,
    ) -> Option<()> {
        let (kind, start) = (context.construct?.kind, mapping.device.on_host().0);
        self.host.construct(context).stamp.as_ref().filter(|_| kind != ConstructKind::Target)?;
        let held_by_kernels = self
            .host
            .current
            .values()
            .filter(|it| it.is_kernel && it.roots.contains(&start))
            .count();
        let others =
            (counts.dynamic.saturating_add(counts.hold) as usize).saturating_sub(held_by_kernels);
        let copies = |direction| {
            item.kind.contains(direction)
                && (kind == ConstructKind::Update || item.kind.contains(MapType::ALWAYS))
        };
        let (role, how) = match (kind, others) {
            (ConstructKind::ExitData, 0) => (Role::Exit, Use::Write),
            (ConstructKind::EnterData | ConstructKind::Update, _) if copies(MapType::TO) => {
                (Role::Copy, Use::Write)
            }
            (ConstructKind::ExitData | ConstructKind::Update, _) if copies(MapType::FROM) => {
                (Role::Copy, Use::Read)
            }
            (ConstructKind::EnterData, 1) if entering && item.kind.contains(MapType::TO) => {
                (Role::Entry, Use::Write)
            }
            _ => return None,
        };
        let part = if role == Role::Exit {
            mapping.host
        } else {
            item.range.intersection(mapping.host)?
        };
        let mut touched = untouched(self.memory.find(start)?, role)?;
        touched.add(how, &extent(mapping.translate(part.begin), part.bytes()), || {
            Position::here(context.location())
        });
        self.host.construct(context).touched.push(touched);
        Some(())
    }

    fn end_construct(&mut self, context: &Context) {
        let construct = self.host.construct(context);
        let (stamp, touched, number) = (
            construct.stamp.take(),
            std::mem::take(&mut construct.touched),
            construct.operation.take(),
        );
        if let Some(stamp) = stamp {
            self.compare(Footprint {
                stamp,
                device: context.device.number(),
                kernel: None,
                touched,
            });
        }
        let Some(number) = number else { return };
        let own = self.host.footprints.iter_mut().rfind(|it| it.stamp.number == number);
        for touched in own.into_iter().flat_map(|it| &mut it.touched) {
            let range = touched.extent();
            touched.mapping.iter_mut().for_each(|(_, hash)| *hash = hash_of_host(range.clone()));
        }
    }

    fn note_call(&mut self, context: &Context, operation: &Operation) {
        // The host's side counts where it is a block too, as pinned memory is.
        let on_host = |it: Transfer| it.host.0..it.host.0.saturating_add(it.bytes);
        let uses = match *operation {
            Operation::CopyToDevice(it) if it.purpose == Purpose::Explicit => {
                vec![(Use::Write, extent(it.device, it.bytes)), (Use::Read, on_host(it))]
            }
            Operation::CopyToHost(it) if it.purpose == Purpose::Explicit => {
                vec![(Use::Read, extent(it.device, it.bytes)), (Use::Write, on_host(it))]
            }
            Operation::Fill { to, bytes, .. } => vec![(Use::Write, extent(to, bytes))],
            Operation::CopyBetween { from, to, bytes, .. } => {
                vec![(Use::Read, extent(from, bytes)), (Use::Write, extent(to, bytes))]
            }
            // Its addresses will be another's.
            Operation::Free(block) if block.purpose == Purpose::Explicit => {
                let is_freed = |it: &Touched| {
                    it.mapping.is_none() && it.subject.extent.start == block.address.on_host().0
                };
                return self
                    .host
                    .footprints
                    .iter_mut()
                    .for_each(|it| it.touched.retain(|it| !is_freed(it)));
            }
            _ => return,
        };
        let Some(stamp) = self.stamp(context) else { return };
        let touch = |(how, range): (Use, Range<usize>)| {
            let mut touched = untouched(self.memory.find(range.start)?, Role::Copy)?;
            touched.add(how, &overlap(&range, &touched.subject.extent), Position::caller);
            Some(touched)
        };
        let touched = uses.into_iter().filter_map(touch).collect();
        self.compare(Footprint { stamp, device: context.device.number(), kernel: None, touched });
    }

    /// Reads what a kernel has touched from the race detector's cells.
    pub fn end_kernel(&mut self, stamp: &Stamp, launch: &Launch) {
        let times = launch.times().runs();
        let is_own = |time| {
            times.get(times.partition_point(|it| it.end <= time)).is_some_and(|it| it.start <= time)
        };
        let scan = |block: &Block| {
            let brings = |host: HostRange| {
                let is_own_to = |it: &&Item| {
                    it.kind.contains(MapType::TO) && !it.kind.contains(MapType::IMPLICIT)
                };
                launch
                    .items
                    .iter()
                    .filter(is_own_to)
                    .any(|it| it.range.intersection(host).is_some())
            };
            let has_own_copy = block.mirrors.iter().any(|it| brings(it.host));
            let mut touched = untouched(block, Role::Kernel { has_own_copy })?;
            race::accesses_in(&COMMON.spills, block.subject.extent.clone(), |bytes, record| {
                let how = match (record.writes(), record.rank()) {
                    _ if !is_own(record.time()) => return,
                    (true, Rank::Plain) => Use::Write,
                    (false, Rank::Plain) => Use::Read,
                    (true, _) => Use::Atomic,
                    (false, _) => return,
                };
                touched.add(how, &bytes, || launch.position_of(record));
            });
            Some(touched)
        };
        let touched =
            launch.blocks.iter().filter_map(|&key| self.memory.get(key)).filter_map(scan).collect();
        self.compare(Footprint {
            stamp: stamp.clone(),
            device: launch.device,
            kernel: Some(Arc::clone(&launch.kernel)),
            touched,
        });
    }

    fn compare(&mut self, mut new: Footprint) {
        new.touched.retain(|it| it.runs.iter().any(|runs| !runs.is_empty()));
        if new.touched.is_empty() {
            return;
        }
        for touched in &mut new.touched {
            let range = touched.extent();
            touched.mapping.iter_mut().for_each(|(_, hash)| *hash = hash_of_host(range.clone()));
        }
        let is_unordered = |it: &&Footprint| {
            it.stamp.root == new.stamp.root && !new.stamp.known.contains(it.stamp.number)
        };
        for old in self.host.footprints.iter().filter(is_unordered) {
            let pairs =
                new.touched.iter().flat_map(|own| old.touched.iter().map(move |its| (own, its)));
            for (own, its) in
                pairs.filter(|(own, _)| own.mapping.is_none() || old.device == new.device)
            {
                let Some((bytes, sides)) = own.collision(its, [&new.stamp, &old.stamp]) else {
                    continue;
                };
                let parties = [(own, &new, sides[0]), (its, old, sides[1])].map(
                    |(touched, footprint, (writes, position))| Party {
                        role: touched.role,
                        writes,
                        kernel: footprint.kernel.as_deref(),
                        position,
                    },
                );
                let key = key(
                    &own.subject,
                    parties.each_ref().map(|it| it.kernel.map_or(it.position.identity(), identity)),
                );
                let offsets = own.subject.offsets(
                    &(bytes.start.wrapping_sub(own.shift)..bytes.end.wrapping_sub(own.shift)),
                );
                let is_one_owner = new.stamp.owner == old.stamp.owner;
                self.log.add(key, 1, || {
                    Some(explain::unordered_operations(
                        parties,
                        &own.subject,
                        &offsets,
                        is_one_owner,
                        new.stamp.api.or(old.stamp.api),
                    ))
                });
            }
        }
        // Until its construct ends, the host's data cannot be anything else.
        new.touched.iter_mut().flat_map(|it| &mut it.mapping).for_each(|(_, hash)| *hash = None);
        let footprints = &mut self.host.footprints;
        if footprints.len() == MOST_FOOTPRINTS {
            footprints.pop_front();
        }
        let is_in_flight =
            new.stamp.api.is_some() && new.touched.iter().any(|it| it.subject.is_host_visible);
        footprints.push_back(new);
        if is_in_flight {
            self.guard_in_flight();
        }
    }

    /// Two kernels that ran at the same time have raced, whichever threads of the host launched them.
    pub fn report_overlap(&mut self, race: &Race, kernels: [&KernelName; 2], earlier: &Position) {
        let positions = [Position::Kernel(race.backtrace.clone()), earlier.clone()];
        let parties = [0, 1].map(|it| Party {
            role: Role::Kernel { has_own_copy: false },
            writes: [race.later, race.earlier][it].writes(),
            kernel: Some(kernels[it]),
            position: &positions[it],
        });
        let offsets = race.subject.offsets(&race.bytes);
        let explain = || {
            Some(explain::unordered_operations(
                parties,
                &race.subject,
                &offsets,
                true,
                kernels[0].api,
            ))
        };
        self.log.add(key(&race.subject, kernels.map(identity)), 1, explain);
    }
}
