//! Hands a kernel's accesses to the race detector, and notes what it finds.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;
use std::{slice, thread};

use ferry_plugin_vgpu::events::{SiteId, SiteKind};
use ferry_runtime::Runtime;
use ferry_runtime::abi::extension::marks::SHARED_STACK_BYTES;
use ferry_runtime::mapping::Variable;
use rustc_hash::FxHashMap;

use super::bounds::shared_subject;
use super::thread::Thread;
use crate::checker::checker;
use crate::guard::{Label, RaceDetails};
use crate::memory::state::WRITABLE;
use crate::memory::{Storage, Subject, shadow};
use crate::observations::{BadAccess, Problem, Race};
use crate::race::{self, Common, Conflict, Memory, Record};

pub static COMMON: Common = Common::new();

/// How long another core may take from recording a store to making it.
const STORE_DELAY: Duration = Duration::from_millis(5);

/// The races that one core has seen in one launch.
#[derive(Default)]
pub struct Races {
    pub found: Vec<Race>,
    /// By the sites of the later and the earlier access. `None` for memory that is not the program's.
    by_sites: FxHashMap<[Option<SiteId>; 2], Option<usize>>,
}

impl Thread<'_> {
    /// Checks an access. A store that `has_value` is of the low bytes of `value`.
    #[inline]
    pub fn race(
        &mut self,
        mut range: Range<usize>,
        site: Record,
        value: u64,
        details: RaceDetails,
    ) -> Label {
        if self.core.own_stack().contains(&range.start) {
            return Label::NONE;
        }
        // The length of a copy may be wild, and is then reported as such.
        if range.len() > 64 {
            range.end = shadow::first_without(range.clone(), WRITABLE).unwrap_or(range.end);
        }
        let memory =
            if self.state.shared.contains(&range.start) { Memory::Shared } else { Memory::Global };
        let by = (site, self.core.thread());
        let outcome = self.state.detector.access(by, &range, memory, !details.may_be_speculated);
        let mut label = Label::NONE;
        if outcome.is_stack {
            label = self.foreign_stack(&range, site, details);
        } else if let Some(untouched) =
            outcome.untouched.filter(|_| !site.writes() || site.rank() != race::Rank::Plain)
        {
            label = self.unset_shared(&range, &untouched, site, details);
        }
        for conflict in outcome.conflicts {
            if self.state.synchronisation.in_runtime.contains(&by.1) {
                break;
            }
            if self.passes_caches(site)
                && self.state.detector.order.is_before_uncached(conflict.earlier, by.1)
            {
                continue;
            }
            let value = details.has_value.then_some(value);
            if let Some(index) = self
                .note_race(&conflict, &range, site, value, details)
                .filter(|_| details.may_be_speculated)
            {
                label = Label::new(Label::FIRST_RACE + index, u32::MAX, false);
            }
        }
        label
    }

    /// Whether it is a volatile or atomic access in CUDA or HIP.
    fn passes_caches(&self, access: Record) -> bool {
        let kind = access.site().map(|it| self.core.site(it).kind);
        self.state.launch.kernel.api.is_some()
            && matches!(kind, Some(SiteKind::Access(it)) if it.is_volatile || it.atomicity.is_some())
    }

    /// The runtime has set `range`, which may be a variable of the program's.
    pub fn runtime_store(&mut self, range: Range<usize>) {
        if self.state.shared.contains(&range.start) && self.state.shared.contains(&range.end) {
            self.state.detector.note_set(&range);
        }
    }

    fn bad_access(
        problem: Problem,
        subject: Option<Subject>,
        bytes: Range<usize>,
        site: Record,
        stride: u32,
    ) -> BadAccess {
        // Guards, by whose addresses other sites go, lie far above these numbers.
        let number = site.site().map_or(0, |it| it.0 as usize);
        BadAccess {
            problem,
            is_write: site.writes(),
            subject,
            base: bytes.start,
            bytes,
            site: number,
            stride,
        }
    }

    #[cold]
    fn foreign_stack(&mut self, range: &Range<usize>, site: Record, details: RaceDetails) -> Label {
        // The host's own memory may lie where a stack once did.
        if Runtime::get().has_unified_memory() && !self.core.is_stack(range.start) {
            race::clear(range.clone(), 0);
            return Label::NONE;
        }
        let access =
            Self::bad_access(Problem::ForeignStack, None, range.clone(), site, details.stride);
        if site.writes() || !details.may_be_speculated {
            self.report(access);
        }
        Label::NONE
    }

    #[cold]
    fn unset_shared(
        &mut self,
        range: &Range<usize>,
        unset: &Range<usize>,
        site: Record,
        details: RaceDetails,
    ) -> Label {
        let subject = shared_subject(self.core, unset.start, unset.start);
        let Some(subject) = subject.filter(|it| it.extent.contains(&unset.start)) else {
            return Label::NONE;
        };
        let whole = range.start - usize::from(details.offset)..range.end;
        let bits = Label::bits(&whole, |address| unset.contains(&address));
        let mut access =
            Self::bad_access(Problem::Unset, Some(subject), unset.clone(), site, details.stride);
        access.is_write = false;
        self.candidate(access).map_or(Label::NONE, |index| Label::new(index, bits, true))
    }

    #[cold]
    fn note_race(
        &mut self,
        conflict: &Conflict,
        range: &Range<usize>,
        site: Record,
        value: Option<u64>,
        details: RaceDetails,
    ) -> Option<usize> {
        let (Conflict { earlier, bytes }, key) = (conflict, [site.site(), conflict.earlier.site()]);
        let known = self.state.races.by_sites.get(&key).copied();
        let index = known.unwrap_or_else(|| {
            let race = self.describe(conflict, site, details);
            let Races { found, by_sites } = &mut self.state.races;
            found.extend(race.clone());
            *by_sites.entry(key).or_insert(race.map(|_| found.len() - 1))
        })?;
        let order = &self.state.detector.order;
        let (race, in_team) = (&mut self.state.races.found[index], order.is_own(earlier.time()));
        if race.is_same_value {
            let holds = |value: u64| {
                let (wanted, length) = (value.to_le_bytes(), range.len().min(8));
                // SAFETY: the shadow says that the memory is there.
                let held =
                    || unsafe { slice::from_raw_parts(range.start as *const AtomicU8, length) };
                shadow::get(range.start) != 0
                    && held().iter().zip(wanted).all(|(it, wanted)| it.load(Relaxed) == wanted)
            };
            let holds_soon = |value| {
                !in_team && {
                    thread::sleep(STORE_DELAY);
                    holds(value)
                }
            };
            race.is_same_value =
                earlier.writes() && value.is_some_and(|it| holds(it) || holds_soon(it));
        }
        race.count += 1;
        race.is_between_teams |= !in_team || earlier.has(Record::MANY_TEAMS);
        if race.subject.extent.contains(&bytes.start) {
            race.bytes = race.bytes.start.min(bytes.start)..race.bytes.end.max(bytes.end);
        }
        Some(index)
    }

    fn describe(&self, conflict: &Conflict, site: Record, details: RaceDetails) -> Option<Race> {
        let (core, address, checker) = (self.core, conflict.bytes.start, checker());
        let memory = &checker.memory;
        let subject = match memory.find(address) {
            _ if shadow::get(address) == 0 => return None,
            _ if self.state.shared.contains(&address) => {
                let whole = shared_subject(core, address, address)?;
                // A nameless one may be the runtime's stack, on which scalars lie side by side.
                let is_scalar = details.stride == 0
                    && whole.storage == Storage::Shared
                    && !whole.variable.is_known();
                let ordinal = address - self.state.shared.start;
                let scalar = Subject {
                    ordinal,
                    ..Subject::new(Storage::Shared, Variable::UNKNOWN, conflict.bytes.clone())
                };
                if is_scalar && whole.extent.len() == SHARED_STACK_BYTES { scalar } else { whole }
            }
            Some(block) if block.subject.storage == Storage::Scratch => return None,
            Some(block) => block.subject_at(address),
            None if memory.buffer_at(address).is_some() => return None,
            None => Subject::new(Storage::Unmapped, Variable::UNKNOWN, conflict.bytes.clone()),
        };
        let holds_lock = self.state.synchronisation.holds_lock(core.thread());
        let is_teams_own =
            details.stride != 0 || !matches!(subject.storage, Storage::Mapped | Storage::Global);
        if self.state.launch.is_short_loop
            && holds_lock
            && is_teams_own
            && self.state.detector.order.is_own(conflict.earlier.time())
        {
            return None;
        }
        let mut others =
            checker.host.overlapping.iter().filter(|it| !Arc::ptr_eq(it, &self.state.launch));
        let other = others
            .find(|it| it.times().runs().iter().any(|it| it.contains(&conflict.earlier.time())));
        Some(Race {
            later: site.by(core.thread(), 0),
            earlier: conflict.earlier,
            other_kernel: other
                .map(|it| (Arc::clone(&it.kernel), it.position_of(conflict.earlier))),
            subject,
            first_bytes: conflict.bytes.clone(),
            bytes: conflict.bytes.clone(),
            stride: details.stride,
            count: 0,
            backtrace: core.backtrace(),
            team: core.team(),
            warp_size: core.warp_size(),
            is_certain: !details.may_be_speculated,
            is_same_value: true,
            is_between_teams: false,
            holds_lock,
            has_polled: self.state.synchronisation.has_polled(),
        })
    }
}
