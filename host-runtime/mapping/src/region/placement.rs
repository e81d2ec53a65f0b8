//! Which items get device memory under unified shared memory.
//!
//! A kernel reaches all members through one address, so a structure cannot be partly on the device.
//! Compilers put `close` on members alone, and flang puts it on every descriptor. As `close` is a
//! hint, a structure is placed as a whole: on the device if all of it asks for that, or if a part
//! asks and a pointer must be attached to a device copy. Otherwise all of it stays on the host.

use ferry_abi::map_type::MapType;

use super::{Region, let_go};
use crate::{Backend, Item, Role};

/// What the members of one structure say.
#[derive(Clone, Copy, Default)]
struct Members {
    some_close: bool,
    some_not_close: bool,
    some_present: bool,
}

impl Region<'_> {
    /// Makes the items of each structure agree about `close`.
    #[cold]
    pub(super) fn place_structures<B: Backend>(&mut self, backend: &mut B) -> Result<(), B::Error> {
        let is_close = |item: &Item| item.kind.contains(MapType::CLOSE);
        if !self.items.iter().any(is_close) {
            return Ok(());
        }
        let structures = outermost_structures(&self.items);
        let mut members = vec![Members::default(); self.items.len()];
        for (index, (item, &structure)) in self.items.iter().zip(&structures).enumerate() {
            if index == structure || !item.names_storage() {
                continue;
            }
            members[structure].some_close |= is_close(item);
            members[structure].some_not_close |= !is_close(item);
            if let Some(mapping) = self.table.find(item.range) {
                members[structure].some_present = true;
                let_go(mapping, backend)?;
            }
        }
        for (index, &structure) in structures.iter().enumerate() {
            let (whole, members) = (self.items[structure], members[structure]);
            let on_device = is_close(&whole)
                || members.some_close && (members.some_present || !members.some_not_close);
            let item = &mut self.items[index];
            // What a structure on the device points at keeps its own choice.
            if !on_device || whole.range.contains(item.range) {
                item.kind.set(MapType::CLOSE, on_device);
            }
        }
        Ok(())
    }
}

/// For each item, the index of the item that it is part of, or its own.
fn outermost_structures(items: &[Item]) -> Vec<usize> {
    let mut structures = Vec::<usize>::with_capacity(items.len());
    for (index, item) in items.iter().enumerate() {
        let previous = structures.last().copied();
        let structure = match item.role {
            Role::Plain => None,
            Role::MemberOf(parent) => structures.get(parent).copied(),
            Role::Component => previous,
            // A member that has a mapper is known only by its address.
            Role::Expanded => previous.filter(|&it| items[it].range.contains(item.range)),
        };
        structures.push(structure.unwrap_or(index));
    }
    structures
}
