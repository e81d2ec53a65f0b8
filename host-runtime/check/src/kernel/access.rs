//! The slow paths of loads and stores.

use std::ops::Range;
use std::sync::Arc;

use ferry_runtime::Runtime;
use ferry_runtime::mapping::Variable;
use ferry_runtime::plugin::HostAddr;

use super::hooks::Thread;
use super::{Problem, Suspect, shared_subject};
use crate::memory::state::{
    BY_KERNEL, COPIED_UNSET, COPY_OF_UNTOUCHED, READABLE, UNREAD, UNTOUCHED, VALID, VALUELESS,
    WRITABLE, WRITTEN,
};
use crate::memory::{Block, Memory, Storage, Subject, Writer, pages, shadow};
use crate::site::{Label, Site};
use crate::{checker, lock};

/// A copy that has this many unset bytes in a row is not of a structure with a few unused members.
const LONG_GAP_BYTES: usize = 128;

/// No access that the program means is this large.
const MOST_BYTES: usize = 1 << 40;

/// Where a stray store goes, so that it breaks nothing.
#[repr(align(64))]
struct Bin(std::cell::UnsafeCell<[u8; 64]>);

// SAFETY: nothing reads it.
unsafe impl Sync for Bin {}

static BIN: Bin = Bin(std::cell::UnsafeCell::new([0; 64]));

/// One bad access.
pub struct Offence {
    pub problem: Problem,
    pub is_write: bool,
    pub subject: Option<Subject>,
    pub bytes: Range<usize>,
    pub base: usize,
    pub site: usize,
    pub stride: u32,
}

impl Thread<'_> {
    pub fn load(&mut self, range: Range<usize>, base: usize, site: &'static Site) -> Label {
        let bad_bytes = |is_bad: &dyn Fn(usize) -> bool| match range.len() {
            ..=32 => (0..range.len())
                .filter(|it| is_bad(range.start + it))
                .fold(0, |all, it| all | Label::bit(it)),
            _ => u32::MAX,
        };
        if let Some(offence) = self.trespass(&range, base, site, false) {
            let inside = offence
                .subject
                .as_ref()
                .filter(|it| it.freed.is_none())
                .map(|it| it.extent.clone());
            let mask =
                bad_bytes(&|address| !inside.as_ref().is_some_and(|it| it.contains(&address)));
            return self
                .suspect(offence)
                .map_or(Label::NONE, |index| Label::new(index, mask, false));
        }
        if site.extent != 0 {
            return Label::NONE;
        }
        let states = shadow::some(range.clone());
        if states & UNREAD != 0 {
            shadow::update(range.clone(), |state| state & !UNREAD);
        }
        let Some(first) = shadow::first_without(range.clone(), READABLE) else {
            return Label::NONE;
        };
        let problem = if states & VALUELESS != 0 { Problem::Unset } else { Problem::Stale };
        let Some((subject, is_excusable)) = checker().memory.find(first).map(|block| {
            let is_stale = states & !(WRITTEN | VALUELESS) != 0;
            (block.subject_at(first), !is_stale && may_be_copied(block, &range, site))
        }) else {
            return Label::NONE;
        };
        // A short load is of whole elements, though the host may have changed only a byte of one.
        let bytes = match range.len() {
            ..=8 => range.clone(),
            _ => shadow::hull(range.clone(), !WRITTEN, |_| true).unwrap_or(range.clone()),
        };
        let offence = Offence {
            problem,
            is_write: false,
            subject: Some(subject),
            bytes,
            base,
            site: address_of(site),
            stride: site.stride,
        };
        let mask = bad_bytes(&|address| shadow::get(address) & READABLE == 0);
        self.suspect(offence).map_or(Label::NONE, |index| Label::new(index, mask, is_excusable))
    }

    /// Returns where to write.
    pub fn store(&mut self, range: Range<usize>, base: usize, site: &'static Site) -> usize {
        if let Some(offence) = self.trespass(&range, base, site, true) {
            let inside =
                offence.subject.as_ref().filter(|it| it.freed.is_none() && site.extent == 0);
            let inside = inside
                .map(|it| range.start.max(it.extent.start)..range.end.min(it.extent.end))
                .unwrap_or_default();
            let is_discarded =
                offence.subject.is_some() && inside.is_empty() && range.len() <= size_of::<Bin>();
            shadow::fill(inside, WRITTEN);
            self.convict(offence);
            return if is_discarded { BIN.0.get() as usize } else { range.start };
        }
        if site.extent == 0 && !range.is_empty() {
            shadow::fill(range.clone(), WRITTEN);
            if !site.is_armed() {
                self.sample(range.start, site);
            }
        }
        range.start
    }

    /// Remembers who wrote a block, for when the result turns out to be lost.
    fn sample(&mut self, address: usize, site: &'static Site) {
        if site.count_sample() {
            self.state.sampled.push(site);
        }
        if self.core.shared_surroundings().contains(&address) || self.core.is_stack(address) {
            return;
        }
        let memory = &mut checker().memory;
        let Some(block) =
            memory.find_mut(address).filter(|it| it.subject.storage != Storage::Scratch)
        else {
            return;
        };
        let kernel = &self.state.launch.kernel;
        if block
            .writers
            .iter()
            .any(|it| it.site == address_of(site) && Arc::ptr_eq(&it.kernel, kernel))
        {
            return;
        }
        let writer = Writer {
            site: address_of(site),
            address,
            stride: site.stride,
            reused_at: site.reused_at,
            backtrace: self.core.backtrace(),
            kernel: Arc::clone(kernel),
            team: self.core.team(),
            thread: self.core.thread(),
        };
        block.note_writer(writer, site.alignment.into());
    }

    /// What is wrong with touching `range` at all, if anything.
    fn trespass(
        &self,
        range: &Range<usize>,
        base: usize,
        site: &Site,
        is_write: bool,
    ) -> Option<Offence> {
        let offence = |problem, subject, bytes| Offence {
            problem,
            is_write,
            subject,
            bytes,
            base,
            site: address_of(site),
            stride: site.stride,
        };
        if site.extent != 0 {
            let extent = base..base + site.extent as usize;
            if range.is_empty() || extent.start <= range.start && range.end <= extent.end {
                return None;
            }
            let bytes = outside(range, &extent);
            let shared = self
                .core
                .shared_surroundings()
                .contains(&base)
                .then(|| shared_subject(self.core, base, base));
            let subject =
                shared.flatten().unwrap_or(Subject::new(Storage::Local, Variable::UNKNOWN, extent));
            return Some(offence(Problem::Outside, Some(subject), bytes));
        }
        let mut rest = range.start..range.end.min(range.start.saturating_add(MOST_BYTES));
        let stray = loop {
            let stray = shadow::first_without(rest.clone(), WRITABLE)?;
            match self.allow(stray) {
                Some(end) => rest.start = end,
                None => break stray,
            }
        };
        let subject = if self.core.shared_surroundings().contains(&stray) {
            shared_subject(self.core, stray, base)
        } else {
            self.intended_block(&checker().memory, stray, base).map(|block| block.subject_at(stray))
        };
        Some(match subject {
            Some(subject) if subject.freed.is_some() => {
                offence(Problem::Freed, Some(subject), range.clone())
            }
            Some(subject) => {
                let bytes = outside(range, &subject.extent);
                offence(Problem::Outside, Some(subject), bytes)
            }
            None => offence(Problem::Unmapped, None, stray..range.end),
        })
    }

    /// Makes the shadow of memory that kernels may use freely. Returns how far that reaches.
    fn allow(&self, address: usize) -> Option<usize> {
        let mut page = pages::around(&(address..address.saturating_add(1)));
        if self.core.is_launch_data(address) {
            return Some(address + 1);
        }
        if !self.core.is_stack(address) {
            let memory = &checker().memory;
            if self.core.shared_surroundings().contains(&address) || memory.find(address).is_some()
            {
                return None;
            }
            let pinned = || {
                let mut devices = Runtime::get().devices();
                let range = devices.find_map(|device| device.pinned_around(HostAddr(address)))?;
                Some(range.begin.0..range.end.0)
            };
            match memory.buffer_at(address).or_else(pinned) {
                Some(buffer) => page = page.start.max(buffer.start)..page.end.min(buffer.end),
                None if Runtime::get().has_unified_memory()
                    && !page.is_empty()
                    && pages::is_readable(&page) => {}
                None => return None,
            }
        }
        shadow::fill(page.clone(), VALID);
        Some(page.end)
    }

    /// The block that a stray `address` was meant for.
    fn intended_block<'a>(
        &self,
        memory: &'a Memory,
        address: usize,
        base: usize,
    ) -> Option<&'a Block> {
        let of_base = memory
            .find(base)
            .filter(|it| it.subject.origin == base || it.subject.extent.contains(&base));
        // The base of a section may lie anywhere.
        let given = || {
            self.state
                .launch
                .blocks
                .iter()
                .filter_map(|&key| memory.find(key))
                .find(|it| it.subject.origin == base)
        };
        of_base.or_else(|| memory.find(address)).or_else(given).or_else(|| memory.find(base))
    }

    /// Notes an offence, and returns the number of its suspect.
    fn suspect(&mut self, offence: Offence) -> Option<usize> {
        let Offence { problem, is_write, subject, bytes, base, site, stride } = offence;
        let is_stray = matches!(problem, Problem::Outside | Problem::Unmapped);
        if is_stray && self.state.explained.take() == Some(bytes.start) {
            return None;
        }
        let offsets = subject.as_ref().map_or(0..0, |it| it.offsets(&bytes));
        let evidence = &mut *lock(&self.state.launch.evidence);
        let next = evidence.suspects.len();
        let index = *evidence
            .by_cause
            .entry((site, problem, subject.as_ref().map_or(0, Subject::identity)))
            .or_insert(next);
        if index == next {
            evidence.suspects.push(Suspect {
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
                backtrace: self.core.backtrace(),
                team: self.core.team(),
                thread: self.core.thread(),
                proof: None,
            });
        }
        let suspect = &mut evidence.suspects[index];
        suspect.offsets =
            suspect.offsets.start.min(offsets.start)..suspect.offsets.end.max(offsets.end);
        (suspect.count, suspect.latest) = (suspect.count + 1, bytes.start);
        Some(index)
    }

    /// Notes an offence that needs no further proof.
    pub fn convict(&mut self, offence: Offence) {
        if let Some(index) = self.suspect(offence) {
            lock(&self.state.launch.evidence).prove(index, |suspect| suspect.backtrace.clone());
        }
    }

    /// A bad value has decided something. If that is an address, `address` is it, and else all ones.
    pub fn used(&mut self, label: Label, address: usize) {
        self.state.explained = Some(address).filter(|&it| it != usize::MAX);
        lock(&self.state.launch.evidence).prove(label.suspect(), |_| self.core.backtrace());
    }

    /// A bad value has been copied as it is: `to` memory unless that is null, and straight `from`
    /// memory unless that is.
    pub fn moved(&mut self, label: Label, to: usize, from: usize, bytes: usize) {
        if !label.is_excusable() {
            return lock(&self.state.launch.evidence)
                .prove(label.suspect(), |_| self.core.backtrace());
        }
        // The runtime reads stacks and its own buffers as it pleases.
        let is_tracked =
            |it: &Block| !matches!(it.subject.storage, Storage::Local | Storage::Scratch);
        let memory = &checker().memory;
        let Some(block) = memory.find(to).filter(|it| it.is_live() && is_tracked(it)) else {
            return;
        };
        let mark = |offsets: Range<usize>| {
            let extent = &block.subject.extent;
            shadow::fill(
                (to + offsets.start).max(extent.start)..(to + offsets.end).min(extent.end),
                COPIED_UNSET,
            );
        };
        if from == 0 {
            (0..bytes)
                .filter(|&offset| bytes <= 32 && label.is_bad(offset))
                .for_each(|it| mark(it..it + 1));
        } else {
            let mut runs = Vec::new();
            shadow::for_each_run(from..from + bytes, VALUELESS, |run| {
                runs.push(run.start - from..run.end - from)
            });
            runs.into_iter().for_each(mark);
        }
    }
}

/// Whether `range`, which has unset bytes, could be part of a structure that is being copied.
fn may_be_copied(block: &Block, range: &Range<usize>, site: &Site) -> bool {
    let states = shadow::some(range.clone());
    if states & (READABLE | COPY_OF_UNTOUCHED) == 0 {
        return block.is_padding(range);
    }
    let is_gap = |run: &Range<usize>| match site.is_vector {
        true => !block.is_padding(run),
        false => run.len() >= LONG_GAP_BYTES,
    };
    // The host copies whole structures unless it maps their members, so its gaps are never padding.
    (states & BY_KERNEL != 0 || block.is_mapped_by_members)
        && shadow::hull(range.clone(), UNTOUCHED, is_gap).is_none()
}

/// `range`, less any part at one of its ends that lies in `extent`.
fn outside(range: &Range<usize>, extent: &Range<usize>) -> Range<usize> {
    if extent.contains(&range.start) && range.end > extent.end {
        extent.end..range.end
    } else if range.start < extent.start && range.end <= extent.end {
        range.start..range.end.min(extent.start)
    } else {
        range.clone()
    }
}

fn address_of(site: &Site) -> usize {
    std::ptr::from_ref(site).addr()
}
