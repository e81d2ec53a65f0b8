//! Exit from a region: the end of `target` and `target data`, and `target exit data`.

use ferry_abi::map_type::MapType;

use super::{Direction, Region, copy, found, serves};
use crate::{
    Backend, Clause, CountChange, Counter, Counts, FirstError, Item, MapError, Mapping,
    MappingEvent,
};

impl Region<'_> {
    /// Looks the items up, for an exit whose entry was a construct of its own.
    #[inline]
    pub fn find_items(&mut self) -> Result<(), MapError> {
        for index in 0..self.items.len() {
            let item = self.items[index];
            if !self.begin_item(&item) {
                continue;
            }
            match self.find(item.range) {
                Some(mapping) if serves(&mapping, &item) => {
                    self.slots[index].counts = self.item_counts(&item, &mapping);
                    self.slots[index].mapping = Some(mapping);
                }
                partly_in => {
                    let allowed = self.allow_absence(&item, Clause::Map, partly_in.as_deref());
                    self.also_held.extend(partly_in);
                    allowed?;
                }
            }
        }
        Ok(())
    }

    /// Queues, behind a kernel that may still be running, the results that no other construct
    /// shares, which spares them a second wait. Shared ones must wait, or another thread could copy
    /// them back too early. [`Region::exit`] must follow at once.
    pub fn send_own_results<B: Backend>(&mut self, backend: &mut B) -> Result<(), B::Error> {
        const OURS_ALONE: Counts = Counts { dynamic: 1, hold: 0 };
        let take = |counts| if counts == OURS_ALONE { Counts::default() } else { counts };
        for (item, slot) in self.items.iter().zip(&mut self.slots).rev() {
            let is_result =
                slot.creates && item.kind & (MapType::FROM | MapType::HOLD) == MapType::FROM;
            let Some(mapping) = slot.mapping.as_ref().filter(|_| is_result) else { continue };
            if let Some(after) = mapping.change_counts(take).filter(|after| after.are_zero()) {
                slot.removes = true;
                mapping.set_remover(self.id);
                backend.notify(|| found(item, mapping, (CountChange::Decremented, after), false));
                copy(Direction::ToHost, item.range, item.variable, mapping, backend)?;
            }
        }
        Ok(())
    }

    /// Gives back the items' counts, copies those that need it, waits for that, and removes the
    /// mappings that nothing refers to. It follows [`Region::enter`] or [`Region::find_items`], once
    /// any kernel has finished.
    #[inline]
    pub fn exit<B: Backend>(&mut self, backend: &mut B) -> Result<(), B::Error> {
        let mut failure = FirstError::default();
        failure.note(self.release_items(backend));
        failure.note(backend.wait());
        // Even after an error, or other threads would wait for ever.
        for mapping in self.slots.iter().rev().filter(|slot| slot.removes).flat_map(|s| &s.mapping)
        {
            // Told first, so that nobody hears of a successor before they hear of this.
            backend.notify(|| MappingEvent::Removed(mapping));
            self.table.remove(mapping, self.directive);
        }
        failure.into_result()
    }

    /// Undoes as much of [`Region::enter`] as was done, and copies nothing.
    pub fn abandon<B: Backend>(&mut self, backend: &mut B) -> Result<(), B::Error> {
        self.items.iter_mut().for_each(|item| item.kind.remove(MapType::FROM | MapType::DELETE));
        self.exit(backend)
    }

    #[inline]
    fn release_items<B: Backend>(&mut self, backend: &mut B) -> Result<(), B::Error> {
        let mut any_waiting = false;
        for (item, slot) in self.items.iter().zip(&mut self.slots).rev() {
            let Some(mapping) = slot.mapping.as_ref().filter(|_| !slot.removes) else { continue };
            slot.removes = release(item, slot.counts, mapping, backend);
            if slot.removes {
                mapping.set_remover(self.id);
            }
            if !item.kind.contains(MapType::FROM) {
                continue;
            }
            if item.kind.contains(MapType::ALWAYS) || mapping.is_removed_by(self.id) {
                copy(Direction::ToHost, item.range, item.variable, mapping, backend)?;
            } else {
                (slot.awaits_removal, any_waiting) = (true, true);
            }
        }
        if !any_waiting {
            return Ok(());
        }
        // Members and aliases go back too, whichever item took the count to zero.
        for (item, slot) in self.items.iter().zip(&self.slots).rev() {
            match &slot.mapping {
                Some(mapping) if slot.awaits_removal && mapping.is_removed_by(self.id) => {
                    copy(Direction::ToHost, item.range, item.variable, mapping, backend)?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Lowers the count that `item` uses, and tells whether that was the last reference.
#[inline]
fn release(item: &Item, counts: bool, mapping: &Mapping, backend: &mut impl Backend) -> bool {
    let (change, step) = match counts {
        _ if item.kind.contains(MapType::DELETE) => (CountChange::Reset, u32::MAX),
        true => (CountChange::Decremented, 1),
        false => (CountChange::None, 0),
    };
    let lowered = mapping.change_counts(|c| c.with(Counter::of(item), |n| n.saturating_sub(step)));
    let Some(after) = lowered else { return false };
    backend.notify(|| found(item, mapping, (change, after), false));
    after.are_zero()
}
