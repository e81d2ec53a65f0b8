//! How a record is kept. The recorder knows only the [`Format`] trait.

pub mod draft;
mod files;
pub mod globals;
pub mod json;
mod names;
mod part;

use std::path::PathBuf;

pub use files::{Files, write_snapshot};
pub use names::stem;
pub use part::{Part, PartFile};

use crate::{Description, Global, Result};

/// Takes the bytes of a range of memory, in order.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// The bytes that a [`Description`] speaks of, as they are at this moment.
pub trait Contents {
    /// The code, as the device loaded it.
    fn image(&self) -> &[u8];

    /// The bitcode that it was compiled from at run time, if it was.
    fn bitcode(&self) -> Option<&[u8]>;

    /// Reads the arena, from its start to the end of the last variable.
    fn read_snapshot(&mut self, sink: Sink<'_>) -> Result<()>;

    /// Reads one of the description's globals or statics.
    fn read_global(&mut self, global: &Global, sink: Sink<'_>) -> Result<()>;
}

/// A way to keep records.
pub trait Format: Send {
    /// Saves all that a replay needs, before the launch. It replaces any record of the same name.
    /// Whenever this fails or is killed, it leaves nothing that could be taken for a whole record.
    ///
    /// The name follows from the kernel and its grid, and from `serial` if there is one.
    fn save_inputs(
        &mut self,
        description: &Description,
        serial: Option<u64>,
        contents: &mut dyn Contents,
    ) -> Result<Box<dyn OpenRecord>>;
}

/// A record whose launch is under way.
pub trait OpenRecord: Send {
    /// What to open in order to replay it.
    fn path(&self) -> PathBuf;

    /// Adds the outcome, and the memory after the launch if that is given. After a failure the
    /// record still replays.
    fn save_outputs(
        self: Box<Self>,
        description: &Description,
        contents: Option<&mut dyn Contents>,
    ) -> Result<()>;
}
