//! Entry to a region: `target`, `target data` and `target enter data`.

use std::sync::Arc;

use ferry_abi::map_type::MapType;

use super::{Direction, Region, Slot, copy, found, let_go, resolved, serves};
use crate::sync::Backoff;
use crate::{Backend, Clause, CountChange, Counter, FirstError, Item, Mapping, MappingEvent, Role};

/// Compiled code may use vector loads that rely on the alignment of a base, up to this.
const PRESERVED_ALIGNMENT: usize = 64;

impl Region<'_> {
    /// Maps the items, copies those that need it, and attaches pointers. Work submitted to
    /// `backend` afterwards sees all of them, whichever thread mapped them. After an error,
    /// [`Region::abandon`] gives back the counts that were taken.
    #[inline]
    pub fn enter<B: Backend>(&mut self, backend: &mut B) -> Result<(), B::Error> {
        let (mut failure, mut postponed) = (FirstError::<B::Error>::default(), Vec::new());
        failure.note(self.map_items(backend));
        if !failure.has_happened() {
            failure.note(self.attach_pointers(&mut postponed, backend));
        }
        // Even after an error, or other threads would wait for ever.
        self.settle(backend)?;
        failure.into_result()?;
        for slot in self.slots.iter().filter(|slot| slot.counts && !slot.creates) {
            if let Some(mapping) = slot.mapping.as_ref().filter(|mapping| !mapping.is_ready()) {
                mapping.wait_until_ready()?;
            }
        }
        if postponed.is_empty() { Ok(()) } else { self.attach_postponed(postponed, backend) }
    }

    /// Whether `item` makes no mapping, and so only asks for one: it is a pointer, or is shared.
    #[inline]
    fn only_looks(&self, item: &Item) -> bool {
        (item.range.is_empty() || self.is_shared(item)) && item.role != Role::Component
    }

    #[inline]
    fn is_shared(&self, item: &Item) -> bool {
        self.unified_memory && !item.kind.contains(MapType::CLOSE)
    }

    #[inline]
    fn map_items<B: Backend>(&mut self, backend: &mut B) -> Result<(), B::Error> {
        if self.unified_memory {
            self.place_structures(backend)?;
        }
        let mut any_left = false;
        for index in 0..self.items.len() {
            let item = self.items[index];
            if !self.begin_item(&item) {
                continue;
            }
            if self.only_looks(&item) {
                any_left = true;
            } else {
                self.map_item(index, backend)?;
            }
        }
        if !any_left {
            return Ok(());
        }
        // These find whatever the construct maps, in whichever order the clauses come, as its exit will.
        for index in 0..self.items.len() {
            if self.items[index].names_storage() && self.only_looks(&self.items[index]) {
                self.map_item(index, backend)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn map_item<B: Backend>(&mut self, index: usize, backend: &mut B) -> Result<(), B::Error> {
        let item = resolved(&self.items[index], backend);
        let mut backoff = Backoff::default();
        loop {
            let done = match self.find(item.range) {
                Some(mapping) => self.reuse(index, &item, mapping, backend)?,
                None => self.create(index, &item, backend)?,
            };
            if done {
                return Ok(());
            }
            backoff.pause();
        }
    }

    /// Maps `item` onto `mapping`; false if another thread is removing that.
    #[inline]
    fn reuse<B: Backend>(
        &mut self,
        index: usize,
        item: &Item,
        mapping: Arc<Mapping>,
        backend: &mut B,
    ) -> Result<bool, B::Error> {
        if !serves(&mapping, item) {
            let error =
                (!mapping.counts().are_zero()).then(|| self.overlap(item, Clause::Map, &mapping));
            let_go(mapping, backend)?;
            return error.map_or(Ok(false), |error| Err(error.into()));
        }
        let counts = self.item_counts(item, &mapping);
        let step = u32::from(counts);
        let Some(after) = mapping.change_counts(|c| c.with(Counter::of(item), |n| n + step)) else {
            self.counted_for_mapper.remove(&Arc::as_ptr(&mapping).addr());
            return let_go(mapping, backend).map(|()| false);
        };
        self.slots[index].counts = counts;
        let mapping = self.slots[index].mapping.insert(mapping);
        let change = if counts { CountChange::Incremented } else { CountChange::None };
        backend.notify(|| found(item, mapping, (change, after), true));
        let lacks_contents = mapping.is_created_by(self.id) && !mapping.uploaded_whole;
        if item.kind.contains(MapType::TO)
            && (lacks_contents || item.kind.contains(MapType::ALWAYS))
        {
            copy(Direction::ToDevice, item.range, item.variable, mapping, backend)?;
        }
        Ok(true)
    }

    /// Deals with an absent `item`; false if another thread mapped it meanwhile.
    #[inline]
    fn create<B: Backend>(
        &mut self,
        index: usize,
        item: &Item,
        backend: &mut B,
    ) -> Result<bool, B::Error> {
        if self.is_shared(item) {
            backend.notify(|| MappingEvent::Shared(item));
            return Ok(true);
        }
        // Inside `use_device_addr`, a kernel that lacks `has_device_addr` would map the device's own memory.
        if item.kind.contains(MapType::IMPLICIT) && self.table.is_lent(item.range) {
            return Ok(true);
        }
        self.allow_absence(item, Clause::Map, None)?;
        if item.range.is_empty() {
            backend.notify(|| MappingEvent::Absent(item));
            return Ok(true);
        }
        let padding = (item.range.begin - item.base) % PRESERVED_ALIGNMENT;
        let bytes = item.range.bytes().saturating_add(padding);
        let allocation = backend.allocate(bytes, item.range, item.variable)?;
        let mapping =
            Arc::new(Mapping::new(item, allocation, padding as u8, self.directive, self.id));
        if self.table.insert(&mapping).is_err() {
            return let_go(mapping, backend).map(|()| false);
        }
        self.item_counts(item, &mapping);
        self.slots[index] = Slot { counts: true, creates: true, ..Slot::default() };
        let mapping = self.slots[index].mapping.insert(mapping);
        backend.notify(|| MappingEvent::Created(mapping));
        if item.kind.contains(MapType::TO) {
            copy(Direction::ToDevice, item.range, item.variable, mapping, backend)?;
        }
        Ok(true)
    }

    /// Opens the mappings that this region made to other threads.
    #[inline]
    fn settle<B: Backend>(&mut self, backend: &mut B) -> Result<(), B::Error> {
        let mut created = self.slots.iter().filter(|slot| slot.creates).peekable();
        if created.peek().is_none() {
            return Ok(());
        }
        let fence = backend.fence();
        let event = fence.as_ref().ok().and_then(Option::as_ref);
        created.flat_map(|slot| &slot.mapping).for_each(|mapping| mapping.settle(event));
        fence.map(drop)
    }
}
