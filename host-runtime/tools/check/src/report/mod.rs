//! Findings as data. Whoever shows them decides how they look.

mod baseline;
mod checks;
mod finding;
mod journal;
mod json;
mod kind;
mod merged;
mod process;
mod suppression;

pub use baseline::Baseline;
pub use checks::Checks;
pub(crate) use finding::Entry;
pub use finding::{Finding, Location, Related, Skipped, Span};
pub(crate) use journal::Journal;
pub use json::JsonFile;
pub use kind::Kind;
pub use merged::Report;
pub use process::{Ending, Process};
pub use suppression::Suppression;
