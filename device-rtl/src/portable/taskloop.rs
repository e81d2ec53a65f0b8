//! Which iterations of a `taskloop` fall to which task.

use super::schedule::{Member, Span};

/// How many iterations there are from `first` to `last`, both included.
pub fn trips(first: i64, last: i64, step: i64) -> u64 {
    let is_empty = if step > 0 { first > last } else { first < last };
    let steps = first.abs_diff(last).checked_div(step.unsigned_abs()).filter(|_| !is_empty);
    steps.map_or(0, |steps| steps + 1)
}

/// How a loop is cut: into so many tasks, or into tasks of so many iterations, which is not 0.
#[derive(Clone, Copy)]
pub enum Split {
    Tasks(u64),
    AtLeast(u64),
    Exactly(u64),
}

impl Split {
    /// The iterations of task number `index`, if there is one.
    pub fn task(self, trips: u64, index: u32) -> Option<Span<u64>> {
        let all = Span { lower: 0, upper: trips.checked_sub(1)? };
        let tasks = match self {
            Self::Exactly(grain) => return all.chunk(index.into(), grain),
            Self::AtLeast(grain) => trips.checked_div(grain)?,
            Self::Tasks(tasks) => tasks.min(trips),
        };
        let size = tasks.clamp(1, u32::MAX.into()) as u32;
        (index < size).then(|| all.block(Member { rank: index, size }).first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(split: Split, trips: u64) -> Vec<u64> {
        let tasks = (0..).map_while(|index| split.task(trips, index));
        tasks.map(|task| task.upper - task.lower + 1).collect()
    }

    #[test]
    fn tasks_have_the_sizes_that_their_clause_asks_for() {
        assert_eq!(sizes(Split::Tasks(4), 10), [3, 3, 2, 2]);
        assert_eq!(sizes(Split::Tasks(4), 2), [1, 1]);
        assert_eq!(sizes(Split::AtLeast(4), 11), [6, 5]);
        assert_eq!(sizes(Split::AtLeast(4), 3), [3]);
        assert_eq!(sizes(Split::Exactly(4), 11), [4, 4, 3]);
        assert_eq!(sizes(Split::Exactly(4), 0), []);
    }

    #[test]
    fn loops_run_in_either_direction() {
        assert_eq!(
            [trips(0, 9, 3), trips(9, 1, -3), trips(1, 0, 1), trips(0, 1, -1)],
            [4, 3, 0, 0]
        );
    }
}
