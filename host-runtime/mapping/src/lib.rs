//! OpenMP's mapping rules, and the table of which host ranges are present on a device.
//!
//! This crate calls no driver and touches no program memory: it tells a [`Backend`] what to
//! allocate and copy, so every rule can be tested without a device.
//!
//! Invariants:
//! - The mappings of a [`Table`] never overlap.
//! - No lock is held during a call to the backend, so a long copy delays only those who need it.
//! - A construct goes on only once every mapping that it found has its first contents.
//! - A mapping leaves the table only once its last copy to the host has finished. Until then a
//!   construct that wants the same range waits, and so never uploads stale bytes.
//! - Device memory is freed by whichever construct lets go of its mapping last.

#![forbid(unsafe_code)]

#[cfg(test)]
extern crate self as ferry_mapping;

mod backend;
mod error;
mod event;
mod history;
#[cfg(test)]
mod interleavings;
mod item;
mod listing;
mod mapping;
mod region;
mod sync;
mod table;

pub use backend::{Backend, Transfer};
pub use error::{Clause, FirstError, MapError, Use};
pub use event::{CountChange, MappingEvent};
pub use ferry_plugin::HostRange;
pub use ferry_symbols::{SourceLocation, Variable};
pub use history::Unmapped;
pub use item::{Item, Role};
pub use mapping::{AttachedPointer, Counter, Counts, Mapping, Storage};
pub use region::Region;
pub use table::Table;
