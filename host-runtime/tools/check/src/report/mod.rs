//! Findings as data. Whoever shows them decides how they look.

mod checks;
mod finding;
mod journal;
mod json;
mod kind;
mod merged;
mod suppression;

pub use checks::Checks;
pub(crate) use finding::Entry;
pub use finding::{Finding, Location, Related, Skipped, Span};
pub(crate) use journal::Journal;
pub use json::JsonFile;
pub use kind::Kind;
pub use merged::Report;
pub use suppression::Suppression;
