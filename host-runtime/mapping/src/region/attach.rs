//! Pointer attachment: making the device copy of a pointer point at the device copy of its data.

use std::sync::Arc;

use ferry_abi::map_type::MapType;
use ferry_plugin::{DeviceAddr, HostAddr};

use super::{Direction, Region, copy};
use crate::{AttachedPointer, Backend, HostRange, Item, Mapping, MappingEvent};

/// Attachments into mappings whose first contents another thread has yet to send.
type Postponed = Vec<(Arc<Mapping>, AttachedPointer)>;

impl Region<'_> {
    /// Runs after all items are mapped, so that the order of clauses does not matter.
    #[inline]
    pub(super) fn attach_pointers<B: Backend>(
        &mut self,
        postponed: &mut Postponed,
        backend: &mut B,
    ) -> Result<(), B::Error> {
        let attaching = MapType::ATTACH | MapType::POINTER_AND_OBJECT;
        if !self.items.iter().any(|item| item.kind.intersects(attaching)) {
            return Ok(());
        }
        let anything_new = self.slots.iter().any(|slot| slot.creates);
        for index in 0..self.items.len() {
            let item = self.items[index];
            let attachment = if item.names_storage() {
                let has_pointer = item.kind.contains(MapType::POINTER_AND_OBJECT);
                has_pointer.then(|| self.pointer_of_object(index, backend)).flatten()
            } else if item.kind & (MapType::ATTACH | MapType::PRIVATE) == MapType::ATTACH {
                let always = self.always_attach || item.kind.contains(MapType::ALWAYS);
                (always || anything_new)
                    .then(|| self.pointer_alone(&item, always, backend))
                    .flatten()
            } else {
                None
            };
            match attachment {
                Some((holder, pointer)) if holder.is_ready() || holder.is_created_by(self.id) => {
                    self.write_attachment(&holder, pointer, backend)?;
                }
                later => postponed.extend(later),
            }
        }
        Ok(())
    }

    #[cold]
    pub(super) fn attach_postponed<B: Backend>(
        &mut self,
        postponed: Postponed,
        backend: &mut B,
    ) -> Result<(), B::Error> {
        for (holder, pointer) in postponed {
            holder.wait_until_ready()?;
            self.write_attachment(&holder, pointer, backend)?;
        }
        Ok(())
    }

    /// A pointer that comes with its object always follows it, if only to null.
    fn pointer_of_object(
        &mut self,
        index: usize,
        backend: &impl Backend,
    ) -> Option<(Arc<Mapping>, AttachedPointer)> {
        let host = HostRange::new(self.items[index].base, size_of::<HostAddr>());
        let holder = self.holder_of(host)?;
        let value = backend.read_pointer(host.begin);
        let object = self.slots[index].mapping.as_ref();
        let target = object.map_or(DeviceAddr::shared(value), |object| object.translate(value));
        Some((holder, AttachedPointer { host, target }))
    }

    /// An `ATTACH` item takes effect if both ends are present and this region mapped one of them.
    fn pointer_alone(
        &mut self,
        item: &Item,
        always: bool,
        backend: &impl Backend,
    ) -> Option<(Arc<Mapping>, AttachedPointer)> {
        let host = HostRange::new(item.base, item.range.bytes().max(size_of::<HostAddr>()));
        let (holder, id) = (self.holder_of(host)?, self.id);
        let object = self.look_up(HostRange::new(item.range.begin, 0))?;
        let target = object.translate(backend.read_pointer(host.begin));
        let due = always || holder.is_created_by(id) || object.is_created_by(id);
        due.then_some((holder, AttachedPointer { host, target }))
    }

    fn holder_of(&mut self, pointer: HostRange) -> Option<Arc<Mapping>> {
        let holds_all = self.look_up(pointer)?.host.contains(pointer);
        self.also_held.last().filter(|_| holds_all).cloned()
    }

    fn write_attachment<B: Backend>(
        &self,
        holder: &Mapping,
        pointer: AttachedPointer,
        backend: &mut B,
    ) -> Result<(), B::Error> {
        // The bounds in a descriptor can change while its address stays the same.
        let is_descriptor = pointer.host.bytes() > size_of::<HostAddr>();
        if holder.attach(pointer) || is_descriptor {
            backend.notify(|| MappingEvent::Attached { pointer, holder });
            copy(Direction::ToDevice, pointer.host, holder.variable, holder, backend)?;
        }
        Ok(())
    }
}
