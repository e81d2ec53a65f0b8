//! Turns kernel events into the order that OpenMP promises.

use std::slice;

use ferry_plugin_vgpu::events::{Atomicity, Event, Meeting, Scope, SiteId, SiteKind};
use ferry_runtime::abi::extension::marks::Mark;
use rustc_hash::{FxHashMap, FxHashSet};

use super::thread::Thread;
use crate::guard::RaceDetails;
use crate::instrument::UNMARKED;
use crate::observations::Hazard;
use crate::race::{self, Dependence, Rank, Reach, Record};

/// `kmp_depend_info`.
#[repr(C)]
struct DependInfo {
    address: usize,
    bytes: usize,
    kind: u8,
}

const DEPEND_IN: u8 = 1;
const DEPEND_ALL_MEMORY: u8 = 0x80;

/// A site, a lock, and the warp barrier that the lane comes from.
type Wait = (SiteId, usize, Option<u64>);

#[derive(Default)]
pub struct Synchronisation {
    /// The threads whose barriers and accesses are the runtime's own just now.
    pub in_runtime: FxHashSet<u32>,
    /// How many locks each thread holds. One that is made of atomics counts until its team ends.
    locks_held: FxHashMap<u32, u32>,
    /// The threads whose next task waits for all others.
    depend_on_all: FxHashSet<u32>,
    /// By warp: the lane that has waited at each place since the warp last met.
    waiters: FxHashMap<u32, FxHashMap<Wait, u32>>,
    /// By thread: the number of its latest warp barrier. Lanes that come from two have diverged.
    latest_meetings: FxHashMap<u32, u64>,
    meetings: u64,
    pub hazards: Vec<Hazard>,
    /// Whether an atomic read before the latest was no start of an update.
    has_polled: bool,
    /// The address of the latest atomic read, unless an update has followed it.
    latest_read: Option<usize>,
    /// Whether the image's own atomics can be told from the runtime's.
    is_marked: Option<bool>,
}

impl Synchronisation {
    /// Whether some thread has read atomically, as it would to wait for a flag.
    pub fn has_polled(&self) -> bool {
        self.has_polled || self.latest_read.is_some()
    }

    pub fn holds_lock(&self, thread: u32) -> bool {
        self.locks_held.get(&thread).is_some_and(|&it| it != 0)
    }
}

fn reach(atomicity: Atomicity) -> Reach {
    if atomicity.scope >= Scope::Device { Reach::Device } else { Reach::Team }
}

impl Thread<'_> {
    pub fn follow(&mut self, event: &Event<'_>) {
        let (core, order, thread) = (self.core, &mut self.state.detector.order, self.core.thread());
        let synchronisation = &mut self.state.synchronisation;
        match *event {
            Event::TeamBegin => {
                order.begin_team(core.team());
                synchronisation.waiters.clear();
                synchronisation.latest_meetings.clear();
                synchronisation.locks_held.clear();
            }
            Event::TeamEnd => self.state.detector.end_team(),
            Event::Barrier(meeting) => {
                synchronisation.waiters.clear();
                synchronisation.latest_meetings.clear();
                if !meeting.threads().take(1).any(|it| synchronisation.in_runtime.contains(&it)) {
                    order.barrier();
                }
            }
            Event::Warp(meeting) => self.meet(meeting),
            Event::Mark(site, address, value) => self.mark(site, address, value),
            Event::Fence(site) => {
                // The two around AMD's barrier add nothing to it, but are the runtime's and so not told.
                let SiteKind::Fence(it) = core.site(site).kind else { return };
                if it.scope != Scope::Thread {
                    order.fence(thread, reach(it), it.acquires, it.releases);
                }
            }
            Event::Access(site, ref range) | Event::AtomicDone(site, ref range, _) => {
                let is_marked =
                    *synchronisation.is_marked.get_or_insert_with(|| !core.has_variable(UNMARKED));
                let SiteKind::Access(access) = core.site(site).kind else { return };
                let Some(atomicity) = access.atomicity.filter(|_| is_marked) else { return };
                // Only its own team can reach an atomic in shared memory.
                let reach = if self.state.shared.contains(&range.start) {
                    Reach::Team
                } else {
                    reach(atomicity)
                };
                if let Event::AtomicDone(.., takes_lock) = *event {
                    let earlier = synchronisation.latest_read.take();
                    synchronisation.has_polled |=
                        earlier.is_some_and(|it| !access.writes || it != range.start);
                    // CUDA has no atomic load, so programs wait with an update.
                    let is_kernel_language = self.state.launch.kernel.api.is_some();
                    let may_wait = !access.writes || is_kernel_language && reach == Reach::Device;
                    synchronisation.latest_read = may_wait.then_some(range.start);
                    if access.reads {
                        order.load(thread, range.start, reach, atomicity.acquires);
                    }
                    if takes_lock && !atomicity.acquires && is_kernel_language {
                        order.begin_section(thread, range.start);
                        synchronisation.locks_held.insert(thread, 1);
                    }
                    return;
                }
                let rank = if reach == Reach::Team { Rank::Team } else { Rank::Device };
                let record = Record::of_site(site, access.writes, rank);
                let label = self.race(range.clone(), record, 0, RaceDetails::NONE);
                if access.reads {
                    self.used_if_bad(label);
                }
                if access.writes {
                    self.state.detector.order.store(thread, range.start, reach, atomicity.releases);
                }
            }
            _ => {}
        }
    }

    fn meet(&mut self, meeting: Meeting<'_>) {
        let Some(first) = meeting.threads().next() else { return };
        let site = meeting.site(first).map(|it| self.core.site(it));
        if let Some(site) = site.filter(|it| it.kind == SiteKind::Warp { orders_memory: true }) {
            let synchronisation = &mut self.state.synchronisation;
            synchronisation.waiters.remove(&(first / self.core.warp_size()));
            if self.core.has_lock_step() {
                synchronisation.meetings += 1;
                let number = synchronisation.meetings;
                synchronisation.latest_meetings.extend(meeting.threads().map(|it| (it, number)));
            }
            // clang lets the lanes into a `critical` in turns, which promises them no order.
            if !site.is_runtimes {
                self.state.detector.order.meet(&Vec::from_iter(meeting.threads()));
            }
        }
    }

    /// The thread would wait at `site` until it has `lock`. In lock step, a lane of its warp that did so too
    /// could then never let go of it.
    pub fn wait_for_lock(&mut self, site: SiteId, lock: usize) {
        let (core, synchronisation) = (self.core, &mut self.state.synchronisation);
        if !core.has_lock_step() {
            return;
        }
        let wait = (site, lock, synchronisation.latest_meetings.get(&core.thread()).copied());
        let waiters = synchronisation.waiters.entry(core.thread() / core.warp_size()).or_default();
        let Some(other) = waiters.insert(wait, core.thread()).filter(|&it| it != core.thread())
        else {
            return;
        };
        match synchronisation.hazards.iter_mut().find(|it| it.site == site) {
            Some(known) => known.count += 1,
            None => synchronisation.hazards.push(Hazard {
                site,
                backtrace: core.backtrace(),
                team: core.team(),
                threads: [core.thread(), other],
                count: 1,
            }),
        }
    }

    fn mark(&mut self, site: SiteId, address: usize, value: u64) {
        let SiteKind::Mark(number) = self.core.site(site).kind else { return };
        let (Some(mark), thread) = (Mark::numbered(number), self.core.thread()) else { return };
        if mark == Mark::Locked && value != 0 {
            self.wait_for_lock(site, address);
        }
        let (order, synchronisation) =
            (&mut self.state.detector.order, &mut self.state.synchronisation);
        match mark {
            // A lock orders only its team, but each of its ends is a flush.
            Mark::Locked => {
                *synchronisation.locks_held.entry(thread).or_default() += u32::from(address != 0);
                if address == 0 || !self.state.launch.is_short_loop {
                    order.load(thread, address, Reach::Team, true);
                }
                order.fence(thread, Reach::Device, true, true);
            }
            Mark::Unlocking => {
                synchronisation
                    .locks_held
                    .entry(thread)
                    .and_modify(|it| *it = it.saturating_sub(1));
                order.fence(thread, Reach::Device, true, true);
                order.store(thread, address, Reach::Team, false);
            }
            Mark::OwnWork if value == 0 => _ = synchronisation.in_runtime.remove(&thread),
            Mark::OwnWork => _ = synchronisation.in_runtime.insert(thread),
            Mark::Fresh => race::clear(address..address + value as usize, order.start),
            Mark::Dependences if value != 0 => {
                // SAFETY: the compiler has made the list for this call.
                let list =
                    unsafe { slice::from_raw_parts(address as *const DependInfo, value as usize) };
                let is_all = list.iter().any(|it| it.kind & DEPEND_ALL_MEMORY != 0);
                synchronisation.depend_on_all.extend(is_all.then_some(thread));
                order.with_tasks(thread, |tasks, _| {
                    let dependences = list
                        .iter()
                        .map(|it| Dependence { address: it.address, writes: it.kind != DEPEND_IN });
                    dependences.for_each(|it| tasks.announce(it));
                    is_all.then(|| tasks.wait_for_children());
                });
            }
            Mark::TaskBegins => {
                let is_undeferred = synchronisation.depend_on_all.remove(&thread) || value != 0;
                order.with_tasks(thread, |tasks, now| tasks.begin(now, is_undeferred));
            }
            Mark::TaskEnds => order.with_tasks(thread, |tasks, now| tasks.end(now)),
            Mark::GroupBegins => order.with_tasks(thread, |tasks, _| tasks.begin_group()),
            _ => {
                let Some(tasks) = order.tasks(thread) else { return };
                match mark {
                    Mark::TaskIsSerial => tasks.serialise(),
                    Mark::WaitsForChildren => tasks.wait_for_children(),
                    Mark::WaitsForDependences => tasks.wait_for_announced(),
                    Mark::GroupEnds => tasks.end_group(),
                    Mark::WaitsForTasks => tasks.wait_for_all(),
                    _ => {}
                }
            }
        }
    }
}
