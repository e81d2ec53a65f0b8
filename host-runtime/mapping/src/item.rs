//! One item of a `map`, `to` or `from` clause.

use ferry_abi::map_type::MapType;
use ferry_plugin::HostAddr;

use crate::{HostRange, Variable};

/// What a directive says about one piece of host memory.
#[derive(Clone, Copy, Debug)]
pub struct Item {
    /// The array or structure that it is part of. For some map types, the address of a pointer to
    /// that, or a value.
    pub base: HostAddr,
    /// Its bytes. An empty range only asks whether the address is mapped.
    pub range: HostRange,
    /// Its map type. The `MEMBER_OF` bits are ignored in favour of `role`.
    pub kind: MapType,
    /// How it relates to the items before it.
    pub role: Role,
    /// Its name.
    pub variable: &'static Variable,
}

/// How an item relates to the items before it, which decides whether it changes a reference count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It stands alone, and counts.
    Plain,
    /// It is a member of the item at this index, and counts only outside that item's mapping.
    MemberOf(usize),
    /// It has a user-defined mapper. The components that follow are mapped in its place.
    Expanded,
    /// It comes from the last `Expanded` item, whose components count each mapping once.
    Component,
}

impl Item {
    /// An item that stands alone and is its own base.
    pub fn new(range: HostRange, kind: MapType, variable: &'static Variable) -> Self {
        Self { base: range.begin, range, kind, role: Role::Plain, variable }
    }

    /// Whether it takes part in the table, unlike values, private copies and attachments.
    #[inline]
    pub fn names_storage(&self) -> bool {
        !self.kind.intersects(MapType::LITERAL.union(MapType::PRIVATE).union(MapType::ATTACH))
            && self.role != Role::Expanded
    }
}
