//! What the host runtime asks of the operating system and the dynamic loader.
//!
//! This crate keeps no state, so all of it still works in a forked child.

mod imports;
mod list;
mod loader;
mod lock;
mod memory;

pub use list::AppendList;
pub use loader::{LoadedObject, Segment, for_each_object, object_at};
pub use lock::lock;
pub use memory::{page_bytes, physical_memory_bytes};
