//! The mapping work of one construct: entry, exit or update.

mod attach;
mod enter;
mod exit;
mod placement;
mod update;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use ferry_abi::map_type::MapType;
use ferry_plugin::DeviceAddr;
use rustc_hash::FxHashSet;

use crate::mapping::{FIRST_REGION, RegionId};
use crate::{
    Backend, Clause, CountChange, Counter, Counts, FirstError, HostRange, Item, MapError, Mapping,
    MappingEvent, Role, SourceLocation, Table, Transfer, Use, Variable,
};

/// The items of a construct and the mappings that they use. It is reused for construct after
/// construct, so that none allocates; each use ends with [`Region::finish`].
pub struct Region<'t> {
    table: &'t Table,
    id: RegionId,
    directive: &'static SourceLocation,
    /// The items, in the compiler's order.
    pub items: Vec<Item>,
    /// Under unified shared memory an item needs no copy, unless it has `close`.
    pub unified_memory: bool,
    /// Treats every attachment as if it had `always`.
    pub always_attach: bool,
    /// One for each item that has been looked up.
    slots: Vec<Slot>,
    /// Further mappings whose memory must outlive the construct's work.
    also_held: Vec<Arc<Mapping>>,
    /// The mappings counted for the current mapper's components, by address.
    counted_for_mapper: FxHashSet<usize>,
}

#[derive(Default)]
struct Slot {
    mapping: Option<Arc<Mapping>>,
    /// Whether the item holds a reference count of its own.
    counts: bool,
    /// Whether the item made the mapping.
    creates: bool,
    /// Whether the item took the mapping's counts to zero.
    removes: bool,
    /// Whether the item goes back to the host if a later one takes the counts to zero.
    awaits_removal: bool,
}

impl<'t> Region<'t> {
    /// A region with no items, on the device of `table`.
    pub fn new(table: &'t Table) -> Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(FIRST_REGION);
        Self {
            table,
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            directive: SourceLocation::UNKNOWN,
            items: Vec::new(),
            unified_memory: false,
            always_attach: false,
            slots: Vec::new(),
            also_held: Vec::new(),
            counted_for_mapper: FxHashSet::default(),
        }
    }

    /// Sets the directive that errors and later history will name.
    #[inline]
    pub fn set_directive(&mut self, directive: &'static SourceLocation) {
        self.directive = directive;
    }

    /// After [`Region::enter`], the device's name for the base of the item at `index`. That of an
    /// item that is not mapped stays its host address.
    #[inline]
    pub fn device_base<B: Backend>(&mut self, index: usize, backend: &B) -> DeviceAddr {
        let item = resolved(&self.items[index], backend);
        let mapping = match &self.slots[index].mapping {
            Some(mapping) => mapping,
            None => match self.find(item.range) {
                Some(mapping) => self.also_held.push_mut(mapping),
                None if item.kind.contains(MapType::NULL_IF_ABSENT) => return DeviceAddr::NULL,
                None => return DeviceAddr::shared(item.base),
            },
        };
        if item.kind.contains(MapType::RETURN_PARAMETER) {
            self.table.lend(mapping);
        }
        mapping.translate(item.base)
    }

    /// The mapping that `range` overlaps or points into, kept until [`Region::finish`].
    pub fn look_up(&mut self, range: HostRange) -> Option<&Mapping> {
        let mapping = self.find(range)?;
        self.also_held.push(mapping);
        self.also_held.last().map(Arc::as_ref)
    }

    /// Lets go of everything, once the construct's work has finished, and frees what nobody needs.
    #[inline]
    pub fn finish<B: Backend>(&mut self, backend: &mut B) -> Result<(), B::Error> {
        let mut failure = FirstError::default();
        // Last first, which is the order that OMPT tools see on LLVM.
        while let Some(slot) = self.slots.pop() {
            let Some(mapping) = slot.mapping else { continue };
            if slot.creates && !mapping.is_ready() {
                mapping.mark_ready();
            }
            failure.note(let_go(mapping, backend));
        }
        while let Some(mapping) = self.also_held.pop() {
            failure.note(let_go(mapping, backend));
        }
        self.items.clear();
        self.shrink_after_large_use();
        failure.into_result()
    }

    /// One deep copy of a large array should not cost its thread that memory for ever.
    #[inline]
    fn shrink_after_large_use(&mut self) {
        const ITEMS_WORTH_KEEPING: usize = 1 << 16;
        if self.items.capacity() > ITEMS_WORTH_KEEPING {
            (self.items, self.slots, self.also_held, self.counted_for_mapper) = Default::default();
        }
    }

    #[inline(always)]
    fn find(&self, range: HostRange) -> Option<Arc<Mapping>> {
        let found = self.table.find(range);
        if found.is_none() && range.is_empty() {
            return self.table.find_by_base(range.begin);
        }
        found
    }

    /// Whether `item` takes a reference count on `mapping`. Ask once for each item, in order.
    #[inline]
    fn item_counts(&mut self, item: &Item, mapping: &Arc<Mapping>) -> bool {
        match item.role {
            Role::Plain | Role::Expanded => true,
            Role::MemberOf(parent) => {
                let parents = self.slots.get(parent).and_then(|slot| slot.mapping.as_ref());
                !parents.is_some_and(|parents| Arc::ptr_eq(parents, mapping))
            }
            Role::Component => self.counted_for_mapper.insert(Arc::as_ptr(mapping).addr()),
        }
    }

    /// Starts on the next item, and tells whether the table has anything to do with it.
    #[inline]
    fn begin_item(&mut self, item: &Item) -> bool {
        if item.role == Role::Expanded {
            self.counted_for_mapper.clear();
        }
        self.slots.push(Slot::default());
        item.names_storage()
    }

    /// Fails if `item` has the `present` modifier, given that it is at most `partly_in` a mapping.
    #[inline]
    fn allow_absence(
        &self,
        item: &Item,
        clause: Clause,
        partly_in: Option<&Mapping>,
    ) -> Result<(), MapError> {
        if !item.kind.contains(MapType::PRESENT) || (self.unified_memory && partly_in.is_none()) {
            return Ok(());
        }
        Err(match partly_in {
            Some(mapping) => self.overlap(item, clause, mapping),
            None => MapError::NotPresent {
                wanted: Use::of_item(item, self.directive),
                clause,
                earlier: self.table.last_unmapped(item.range),
            },
        })
    }

    #[cold]
    fn overlap(&self, item: &Item, clause: Clause, mapping: &Mapping) -> MapError {
        MapError::Overlap {
            wanted: Use::of_item(item, self.directive),
            held: Use::of_mapping(mapping),
            present_in: item.kind.contains(MapType::PRESENT).then_some(clause),
        }
    }
}

/// Frees the device memory of `mapping` if it has left the table and nobody else holds it.
#[inline(always)]
fn let_go<B: Backend>(mapping: Arc<Mapping>, backend: &mut B) -> Result<(), B::Error> {
    match Arc::into_inner(mapping).as_ref().and_then(Mapping::allocation) {
        Some((address, bytes)) => backend.free(address, bytes),
        None => Ok(()),
    }
}

/// `item` with the base of the data itself, where the compiler gave the address of a pointer to it.
#[inline]
fn resolved(item: &Item, backend: &impl Backend) -> Item {
    if item.kind.contains(MapType::POINTER_AND_OBJECT) {
        return Item { base: backend.read_pointer(item.base), ..*item };
    }
    *item
}

/// Whether `mapping`, which `item` found, serves it. An implicit item makes do with a part.
#[inline]
fn serves(mapping: &Mapping, item: &Item) -> bool {
    mapping.host.contains(item.range)
        || item.range.is_empty()
        || item.kind.contains(MapType::IMPLICIT)
}

#[derive(Clone, Copy)]
enum Direction {
    ToDevice,
    ToHost,
}

/// Copies the part of `range` that lies in `mapping`.
#[inline(always)]
fn copy<B: Backend>(
    direction: Direction,
    range: HostRange,
    written_as: &'static Variable,
    mapping: &Mapping,
    backend: &mut B,
) -> Result<(), B::Error> {
    let Some(host) = range.intersection(mapping.host) else { return Ok(()) };
    let device = mapping.translate(host.begin);
    let transfer = Transfer { host, device, variable: mapping.variable, written_as };
    let mut submit = |attached: &[_]| match direction {
        Direction::ToDevice => backend.copy_to_device(transfer, attached),
        Direction::ToHost => backend.copy_to_host(transfer, attached),
    };
    if mapping.has_attachments() { submit(&mapping.attachments_in(host)) } else { submit(&[]) }
}

#[inline]
fn found<'a>(
    item: &'a Item,
    mapping: &'a Mapping,
    (change, counts): (CountChange, Counts),
    entering: bool,
) -> MappingEvent<'a> {
    MappingEvent::Found { item, mapping, counter: Counter::of(item), change, counts, entering }
}
