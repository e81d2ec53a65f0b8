//! Copies to, from and within the virtual GPU.

use std::ops::Range;

use ferry_runtime::{Context, Operation, Purpose, Transfer};

use crate::checker::Checker;
use crate::explain::{self, Direction};
use crate::hooks;
use crate::host::report_bad_copy;
use crate::memory::pages::Readable;
use crate::memory::state::{COPIED_UNSET, NEWER, OUTDATED, UNTOUCHED, VALID, VALUELESS};
use crate::memory::{Block, extent, overlap, shadow};
use crate::position::Position;
use crate::report::Kind;

/// The size of a complex number.
const SCALAR_BYTES: usize = 16;

impl Checker {
    pub(super) fn before_copy(&mut self, context: &Context, operation: &Operation) {
        match *operation {
            Operation::CopyToDevice(Transfer { device, bytes, purpose, .. }) => {
                self.overwrite(context, extent(device, bytes), purpose);
            }
            Operation::Fill { to, bytes, .. } => {
                _ = self.overwrite(context, extent(to, bytes), Purpose::Explicit)
            }
            Operation::CopyToHost(transfer) => self.before_download(context, &transfer),
            Operation::CopyBetween { from, to, bytes, .. } => {
                self.copy_between(context, extent(from, bytes), extent(to, bytes))
            }
            _ => {}
        }
    }

    /// Bytes without a value are copied as such.
    fn copy_between(&mut self, context: &Context, from: Range<usize>, to: Range<usize>) {
        let mut unset = Vec::new();
        if let Some(source) = self.admit(&from, Direction::Read) {
            shadow::for_each_run(source.clone(), VALUELESS, |run| unset.push(run));
            shadow::note_read(source);
        }
        let written = self.overwrite(context, to.clone(), Purpose::Explicit).unwrap_or_default();
        for run in unset {
            let copy = to.start + (run.start - from.start)..to.start + (run.end - from.start);
            shadow::fill(overlap(&copy, &written), COPIED_UNSET);
        }
    }

    /// The part of `range` that is in a live block. Any other part is a finding.
    fn admit(&mut self, range: &Range<usize>, direction: Direction) -> Option<Range<usize>> {
        let block = self.memory.find(range.start)?;
        let inside = overlap(range, &block.subject.extent);
        if inside != *range || !block.is_live() {
            report_bad_copy(&mut self.log, &block.subject, range, direction);
        }
        block.is_live().then_some(inside)
    }

    /// Returns the bytes that it marked.
    fn overwrite(
        &mut self,
        context: &Context,
        range: Range<usize>,
        purpose: Purpose,
    ) -> Option<Range<usize>> {
        let range = self.admit(&range, Direction::Write)?;
        let construct = self.host.construct(context).number;
        shadow::fill(range.clone(), VALID);
        for mirror in &mut self.memory.find_mut(range.start)?.mirrors {
            let Some(part) = mirror.overlap(&range) else { continue };
            mirror.settle(&part);
            if purpose != Purpose::Explicit {
                mirror.mark_moved_pointers(&part);
            }
            if purpose == Purpose::Mapping {
                mirror.began_with_copy |= mirror.born_in == construct;
                (mirror.copied_at, mirror.idle_to) = (Some(context.location()), None);
            }
        }
        Some(range)
    }

    fn before_download(&mut self, context: &Context, transfer: &Transfer) {
        let Some(range) = self.admit(&extent(transfer.device, transfer.bytes), Direction::Read)
        else {
            return;
        };
        let Some(block) = self.memory.find_mut(range.start) else { return };
        let is_mapping = transfer.purpose == Purpose::Mapping;
        for mirror in block.mirrors.iter_mut().filter(|_| is_mapping) {
            mirror
                .overlap(&range)
                .inspect(|part| mirror.mark_changes(part, &mut Readable::default()));
        }
        let (block, states): (&Block, _) = (block, shadow::some(range.clone()));
        let mut report = |cause: u8, bytes: Option<Range<usize>>| {
            let Some(bytes) = bytes else { return };
            let place = Position::here(context.location());
            let key = (Kind::ClobberedHostData, cause, place.identity(), block.subject.identity());
            let explain = if cause == UNTOUCHED {
                explain::clobbered_by_unset
            } else {
                explain::clobbered_by_stale
            };
            self.log.add(key, 1, || Some(explain(block, &bytes, &place)));
        };
        if states & UNTOUCHED != 0 && !block.was_read_unset && !block.is_explained() {
            report(UNTOUCHED, shadow::hull(range.clone(), UNTOUCHED, |run| !block.is_padding(run)));
        }
        if states & OUTDATED != 0 && is_mapping && !block.was_read_stale {
            report(OUTDATED, shadow::hull(range, OUTDATED, |_| true));
        }
    }

    pub(super) fn after_download(&mut self, context: &Context, transfer: &Transfer) {
        let range = extent(transfer.device, transfer.bytes);
        let Some(block) = self.memory.find_mut(range.start).filter(|it| it.is_live()) else {
            return;
        };
        let range = overlap(&range, &block.subject.extent);
        if shadow::note_read(range.clone()) & NEWER != 0 && range.len() > SCALAR_BYTES {
            self.host.last_saved_array = self.host.constructs;
        }
        let on_host = transfer.host.0..transfer.host.0 + range.len();
        self.host.accesses.replace(&on_host);
        if transfer.purpose != Purpose::Mapping {
            return;
        }
        shadow::update(
            range.clone(),
            |state| if state & OUTDATED != 0 { VALID } else { state & !NEWER },
        );
        for mirror in &mut block.mirrors {
            if let Some(part) = mirror.overlap(&range) {
                mirror.settle(&part);
                (mirror.copied_at, mirror.idle_from) = (Some(context.location()), None);
            }
        }
        if hooks::has_instrumented_code() {
            self.stop_watching(&on_host);
        }
    }
}
