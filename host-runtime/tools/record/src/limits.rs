//! The grids that a program allows.

/// The fewest and the most teams, or threads, that a replay may choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The fewest.
    pub min: u32,
    /// The most.
    pub max: u32,
}
