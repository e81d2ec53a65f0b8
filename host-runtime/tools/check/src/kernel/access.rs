//! The slow paths of loads and stores.

use std::ops::Range;
use std::sync::Arc;

use ferry_os::lock;
use ferry_runtime::mapping::Variable;

use super::thread::Thread;
use crate::checker::checker;
use crate::guard::{Guard, Label};
use crate::memory::state::{
    BY_KERNEL, COPIED_UNSET, COPY_OF_UNTOUCHED, READABLE, UNTOUCHED, VALUELESS, WRITTEN,
};
use crate::memory::{Block, Storage, Subject, Writer, overlap, shadow};
use crate::observations::{BadAccess, Candidate, Problem};

/// A copy that has this many unset bytes in a row is not of a structure with a few unused members.
const LONG_GAP_BYTES: usize = 128;

/// Where a stray store goes, so that it breaks nothing. A span that is sent here writes no bytes.
#[repr(align(64))]
struct Bin(std::cell::UnsafeCell<[u8; 64]>);

// SAFETY: nothing reads it.
unsafe impl Sync for Bin {}

static BIN: Bin = Bin(std::cell::UnsafeCell::new([0; 64]));

impl Thread<'_> {
    pub fn load(&mut self, range: Range<usize>, base: usize, site: &'static Guard) -> Label {
        if let Some(access) = self.check_bounds(&range, base, site, false) {
            let inside = access.live_extent().unwrap_or_default();
            let mask = Label::bits(&range, |address| !inside.contains(&address));
            return self
                .candidate(access)
                .map_or(Label::NONE, |index| Label::new(index, mask, false));
        }
        if site.extent != 0 {
            return Label::NONE;
        }
        let states = shadow::note_read(range.clone());
        let Some(first) = shadow::first_without(range.clone(), READABLE) else {
            return Label::NONE;
        };
        let problem = if states & VALUELESS != 0 { Problem::Unset } else { Problem::Stale };
        let Some((subject, is_excusable)) = checker().memory.find(first).map(|block| {
            let is_stale = states & !(WRITTEN | VALUELESS) != 0;
            (
                block.subject_at(first),
                !is_stale
                    && (block.subject.storage == Storage::Local
                        || may_be_copied(block, &range, site)),
            )
        }) else {
            return Label::NONE;
        };
        // A short load is of whole elements, though the host may have changed only a byte of one.
        let bytes = match range.len() {
            ..=8 => range.clone(),
            _ => shadow::hull(range.clone(), !WRITTEN, |_| true).unwrap_or(range.clone()),
        };
        let access = BadAccess {
            problem,
            is_write: false,
            subject: Some(subject),
            bytes,
            base,
            site: site.address(),
            stride: site.stride,
        };
        let mask = Label::bits(&range, |address| shadow::get(address) & READABLE == 0);
        self.candidate(access).map_or(Label::NONE, |index| Label::new(index, mask, is_excusable))
    }

    /// Returns where to write.
    pub fn store(&mut self, range: Range<usize>, base: usize, site: &'static Guard) -> usize {
        if let Some(access) = self.check_bounds(&range, base, site, true) {
            let live = access.live_extent().filter(|_| site.extent == 0);
            let inside = overlap(&range, &live.unwrap_or_default());
            let fits_bin = site.is_span || range.len() <= size_of::<Bin>();
            let is_discarded = access.subject.is_some() && inside.is_empty() && fits_bin;
            shadow::fill(inside, WRITTEN);
            self.report(access);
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

    /// An indirect call is about to go to `function`, which the shadow does not know as an image's.
    pub fn call(&mut self, function: usize, site: &'static Guard) {
        // The call of a pointer that was itself read wrongly is no news.
        if self.state.explained.take() != Some(function) {
            self.report(BadAccess {
                problem: Problem::HostFunction,
                is_write: false,
                subject: None,
                bytes: function..function.saturating_add(1),
                base: function,
                site: site.address(),
                stride: 0,
            });
        }
    }

    /// Remembers who wrote a block, for when the result turns out to be lost.
    fn sample(&mut self, address: usize, site: &'static Guard) {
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
            .any(|it| it.site == site.address() && Arc::ptr_eq(&it.kernel, kernel))
        {
            return;
        }
        let writer = Writer {
            site: site.address(),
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

    /// A local variable was read whose `unset` bytes are nonzero. The guard's extent is its size, if it has a name.
    pub fn unset_local(&mut self, unset: u64, site: &'static Guard) -> Label {
        let bytes = 0..site.extent as usize;
        let access = BadAccess {
            problem: Problem::UnsetLocal,
            is_write: false,
            subject: Some(Subject::new(Storage::Local, Variable::UNKNOWN, bytes.clone())),
            bytes,
            base: 0,
            site: site.address(),
            stride: 0,
        };
        let bits = Label::bits(&(0..8), |offset| unset.to_le_bytes()[offset] != 0);
        self.candidate(access).map_or(Label::NONE, |index| Label::new(index, bits, true))
    }

    /// A bad value has decided something. If that is an address, `address` is it, and else all ones.
    pub fn used(&mut self, label: Label, address: usize) {
        self.state.explained = Some(address).filter(|&it| it != usize::MAX);
        self.used_if_bad(label);
    }

    pub fn used_if_bad(&mut self, label: Label) {
        match label.candidate().checked_sub(Label::FIRST_RACE) {
            _ if label == Label::NONE => {}
            Some(race) => {
                self.state.races.found.get_mut(race).into_iter().for_each(|it| it.is_certain = true)
            }
            None => lock(&self.state.launch.observations)
                .confirm_at(label.candidate(), |_| self.core.backtrace()),
        }
    }

    /// A bad value has been copied as it is: `to` memory unless that is null, and straight `from`
    /// memory unless that is.
    pub fn moved(&mut self, label: Label, to: usize, from: usize, bytes: usize) {
        if !label.is_excusable() {
            return self.used_if_bad(label);
        }
        // The runtime reads stacks and its own buffers as it pleases.
        let is_tracked =
            |it: &Block| !matches!(it.subject.storage, Storage::Local | Storage::Scratch);
        let memory = &checker().memory;
        let Some(block) = memory.find(to).filter(|it| it.is_live() && is_tracked(it)) else {
            return;
        };
        // Compilers copy unset variables from one function to the next, but never into the program's data.
        let is_kernels_own = |it: &Candidate| {
            it.subject.as_ref().is_some_and(|it| {
                matches!(it.storage, Storage::Local | Storage::Shared | Storage::DynamicShared)
            })
        };
        if from == 0
            && (0..bytes).all(|it| label.is_bad(it))
            && lock(&self.state.launch.observations)
                .candidates
                .get(label.candidate())
                .is_some_and(is_kernels_own)
        {
            return self.used_if_bad(label);
        }
        let mark = |offsets: Range<usize>| {
            let copy = to + offsets.start..to + offsets.end;
            shadow::fill(overlap(&copy, &block.subject.extent), COPIED_UNSET);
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
fn may_be_copied(block: &Block, range: &Range<usize>, site: &Guard) -> bool {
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
