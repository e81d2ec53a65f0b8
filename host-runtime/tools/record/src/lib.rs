//! Lifts one kernel out of a run, and runs it again alone.
//!
//! - While [recording](start_recording), all of a device's memory comes from one range of
//!   addresses, the arena. A [`Replay`] gets the same range, so no pointer in it has to change.
//! - The recorder only copies bytes, and notes which addresses mean nothing in another process.
//!   Looking for those is left to replay, so recording costs little more than writing.
//! - A [`Record`] is LLVM's files and keys, and ours beside them. Every release opens the records
//!   of all earlier ones; `docs/record-and-replay.md` has the specification.
//!
//! ```no_run
//! use ferry_record::{Record, Replay, ReplayOptions, Tolerance};
//!
//! let record = Record::open("5421985588376639901_11394386948394191288.json")?;
//! let grid = record.description().grid_with(Some(2), Some(32));
//! record.description().check_limits(grid)?;
//! // SAFETY: the record is of a program that we trust.
//! let mut replay = unsafe { Replay::new(&record, &ReplayOptions::default())? };
//! println!("{:?}", replay.run(grid)?);
//! assert!(replay.compare(Tolerance::EXACT)?.differences.is_empty());
//! # Ok::<(), ferry_record::Error>(())
//! ```

mod arena;
mod description;
mod error;
mod format;
mod hex;
mod limits;
#[doc(hidden)]
pub mod llvm_tool;
mod memory;
mod record;
mod recorder;
mod replay;
mod spans;
mod statics;
mod unsaved;

pub use description::{Description, Global, Origin, Outcome, Source, Variable, VariableKind};
pub use error::{Error, Result};
use ferry_os::lock;
pub use limits::Limits;
pub use record::Record;
pub use recorder::{
    JOURNAL_VARIABLE, Launches, Line, RecordOptions, ReportTarget, start_recording,
};
pub use replay::{Comparison, Difference, FloatType, Replay, ReplayOptions, Tolerance};
