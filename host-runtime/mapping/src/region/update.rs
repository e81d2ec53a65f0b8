//! `target update`.

use ferry_abi::map_type::MapType;

use super::{Direction, Region, copy, found};
use crate::{Backend, Clause, CountChange, Item, Mapping, MappingEvent};

impl Region<'_> {
    /// Copies `item` if all of it is present. It need not be one of the region's items, so that
    /// the many pieces of a strided section take no memory.
    #[inline]
    pub fn update<B: Backend>(&mut self, item: &Item, backend: &mut B) -> Result<(), B::Error> {
        if !item.names_storage() {
            return Ok(());
        }
        let holds_item = |held: &Mapping| held.host.contains(item.range);
        // The pieces of a section lie in one mapping.
        let is_found = self.also_held.last().is_some_and(|last| holds_item(last))
            || self.look_up(item.range).is_some();
        let mapping = match self.also_held.last().filter(|_| is_found) {
            Some(mapping) if holds_item(mapping) || item.range.is_empty() => mapping,
            partly_in => {
                self.allow_absence(item, Clause::Motion, partly_in.map(AsRef::as_ref))?;
                let moves = item.kind.intersects(MapType::TO | MapType::FROM);
                if moves && !item.range.is_empty() && (partly_in.is_some() || !self.unified_memory)
                {
                    let partly_in = partly_in.map(|mapping| mapping.host);
                    backend.notify(|| MappingEvent::UpdateSkipped { item, partly_in });
                }
                return Ok(());
            }
        };
        backend.notify(|| found(item, mapping, (CountChange::None, mapping.counts()), false));
        if !mapping.is_ready() {
            mapping.wait_until_ready()?;
        }
        if item.kind.contains(MapType::TO) {
            copy(Direction::ToDevice, item.range, item.variable, mapping, backend)?;
        }
        if item.kind.contains(MapType::FROM) {
            copy(Direction::ToHost, item.range, item.variable, mapping, backend)?;
        }
        Ok(())
    }
}
