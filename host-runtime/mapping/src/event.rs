//! What tools learn about the table.

use crate::{AttachedPointer, Counter, Counts, HostRange, Item, Mapping};

/// One decision of the mapping rules.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum MappingEvent<'a> {
    /// A mapping entered the table. Its first contents follow.
    Created(&'a Mapping),
    /// A mapping left the table, after its last copy to the host.
    Removed(&'a Mapping),
    /// An item was already present.
    Found {
        /// The item.
        item: &'a Item,
        /// Where it is.
        mapping: &'a Mapping,
        /// The reference count that the item uses.
        counter: Counter,
        /// What happened to that count.
        change: CountChange,
        /// The counts afterwards.
        counts: Counts,
        /// Whether this is on entry to a region, rather than on exit or in an update.
        entering: bool,
    },
    /// An empty item, such as a pointer, refers to nothing that is mapped.
    Absent(&'a Item),
    /// Under unified shared memory, the device uses the item where it is.
    Shared(&'a Item),
    /// The device copy of a pointer now points at device memory.
    Attached {
        /// The pointer.
        pointer: AttachedPointer,
        /// The mapping that it lies in.
        holder: &'a Mapping,
    },
    /// `target update` did nothing, because the item is not wholly present.
    UpdateSkipped {
        /// The item.
        item: &'a Item,
        /// A mapping that holds part of it.
        partly_in: Option<HostRange>,
    },
}

/// What an item did to a reference count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountChange {
    /// Nothing.
    None,
    /// It went up by one.
    Incremented,
    /// It went down by one.
    Decremented,
    /// `delete` set it to zero.
    Reset,
}
