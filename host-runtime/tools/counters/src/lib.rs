//! Counts what kernels on the virtual GPU would do on the card that they were built for.
//!
//! - `instrument` cuts an image into `segments` of straight code. A thread adds each segment that it has
//!   run to its `trace`, with the addresses that it used.
//! - `replay` puts the traces of a warp back into lock step. `requests` has the rules by which a card
//!   serves the accesses of its active lanes, and a `tally` adds them up.
//! - No count depends on time, or on the number of cores.
//! - The result is data, in `model`. The profiler carries it, and `ferry-advice` draws the conclusions.

mod backend;
mod footprint;
mod instrument;
mod launch;
mod model;
mod replay;
mod requests;
mod segments;
mod sum;
mod tally;
mod tool;
mod trace;

pub use ferry_plugin_vgpu::{Limiter, MODELS, Model, Occupancy};
pub use launch::Counted;
pub use model::{Counters, Counts, Line, Pattern, PatternKind, Resources, Totals};
pub use sum::Sum;
pub use tool::{Counter, Coverage};
