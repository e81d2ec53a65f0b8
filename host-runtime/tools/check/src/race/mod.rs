//! Finds data races by happens-before, so that one run shows a race whatever its schedule.
//!
//! The algorithm is FastTrack (Flanagan and Freund, PLDI 2009): an access leaves an epoch behind, and
//! is compared with the epochs of earlier ones. As in HiRace (Jacobson and others, SC 2024), the readers of
//! a location collapse into "several threads" or "several teams", so one word of shadow serves a whole
//! grid. Fences and atomics have scopes, as in iGUARD (Kamath and Basu, SOSP 2021).
//!
//! - `time` deals out the numbers that epochs are made of. `order` knows which of them a thread is after.
//! - A `record` is one access. `cells` keeps the records of each location, and `detector` compares them.
//! - Wherever a limit is reached, it assumes more order rather than less. So it may then miss a race,
//!   but never makes one up.
//! - It knows nothing of OpenMP, of variables, or of how threads take turns.

mod cells;
mod clock;
mod detector;
mod order;
mod record;
mod tasks;
#[cfg(test)]
mod tests;
mod time;

pub use cells::{accesses_in, clear, mark_stack};
pub use detector::{Common, Conflict, Detector, Memory, Thresholds};
pub use order::Reach;
pub use record::{Rank, Record};
pub use tasks::Dependence;
pub use time::{LaunchTimes, TeamLog};
