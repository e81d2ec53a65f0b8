//! Copies to, from and within the virtual GPU.

use std::ops::Range;

use ferry_runtime::plugin::DeviceAddr;
use ferry_runtime::{Context, Operation, Purpose, Transfer};

use crate::Checker;
use crate::explain::{self, Direction};
use crate::memory::state::{COPIED_UNSET, OUTDATED, UNREAD, UNTOUCHED, VALID, VALUELESS};
use crate::memory::{Block, shadow};
use crate::place::Place;
use crate::report::Kind;

fn extent(address: DeviceAddr, bytes: usize) -> Range<usize> {
    address.on_host().0..address.on_host().0.saturating_add(bytes)
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    let start = one.start.max(other.start);
    start..one.end.min(other.end).max(start)
}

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
                let (from, to) = (extent(from, bytes), extent(to, bytes));
                let mut unset = Vec::new();
                if let Some(source) = self.admit(&from, Direction::Read) {
                    shadow::for_each_run(source.clone(), VALUELESS, |run| unset.push(run));
                    shadow::update(source, |state| state & !UNREAD);
                }
                let written =
                    self.overwrite(context, to.clone(), Purpose::Explicit).unwrap_or_default();
                for run in unset {
                    let copy =
                        to.start + (run.start - from.start)..to.start + (run.end - from.start);
                    shadow::fill(overlap(&copy, &written), COPIED_UNSET);
                }
            }
            _ => {}
        }
    }

    /// The part of `range` that is in a live block. Any other part is a finding.
    fn admit(&mut self, range: &Range<usize>, direction: Direction) -> Option<Range<usize>> {
        let block = self.memory.find(range.start)?;
        let inside = overlap(range, &block.subject.extent);
        if inside != *range || !block.is_live() {
            let place = Place::caller();
            let key = (Kind::OutOfBounds, place.identity(), block.subject.identity());
            self.log
                .add(key, 1, || Some(explain::bad_copy(&block.subject, range, direction, &place)));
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
        for mirror in &mut self.memory.find_mut(range.start)?.mirrors {
            let Some(part) = mirror.overlap(&range) else { continue };
            mirror.settle(&part);
            if purpose == Purpose::Mapping {
                mirror.began_with_copy |= mirror.born_in == construct;
                (mirror.copied_at, mirror.idle_to) = (Some(context.location()), None);
            }
        }
        shadow::fill(range.clone(), VALID);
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
            mirror.overlap(&range).inspect(|part| mirror.mark_changes(part));
        }
        let (block, states): (&Block, _) = (block, shadow::some(range.clone()));
        let mut report = |bytes: Range<usize>, explain: fn(&Block, &Range<usize>, &Place) -> _| {
            let place = Place::here(context.location());
            let key = (
                Kind::ClobberedHostData,
                explain as usize,
                place.identity(),
                block.subject.identity(),
            );
            self.log.add(key, 1, || Some(explain(block, &bytes, &place)));
        };
        if states & UNTOUCHED != 0
            && !block.was_read_unset
            && !block.mirrors.iter().any(|it| it.is_explained)
        {
            let unset = shadow::hull(range.clone(), UNTOUCHED, |run| !block.is_padding(run));
            unset.into_iter().for_each(|bytes| report(bytes, explain::clobbered_by_unset));
        }
        if states & OUTDATED != 0 && is_mapping && !block.was_read_stale {
            let outdated = shadow::hull(range, OUTDATED, |_| true);
            outdated.into_iter().for_each(|bytes| report(bytes, explain::clobbered_by_stale));
        }
    }

    pub(super) fn after_download(&mut self, context: &Context, transfer: &Transfer) {
        let range = extent(transfer.device, transfer.bytes);
        let Some(block) = self.memory.find_mut(range.start).filter(|it| it.is_live()) else {
            return;
        };
        let range = overlap(&range, &block.subject.extent);
        shadow::update(range.clone(), |state| state & !UNREAD);
        if transfer.purpose != Purpose::Mapping {
            return;
        }
        shadow::update(range.clone(), |state| if state & OUTDATED != 0 { VALID } else { state });
        for mirror in &mut block.mirrors {
            if let Some(part) = mirror.overlap(&range) {
                mirror.settle(&part);
                (mirror.copied_at, mirror.idle_from) = (Some(context.location()), None);
            }
        }
    }
}
