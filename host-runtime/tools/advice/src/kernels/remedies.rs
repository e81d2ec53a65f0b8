//! What to do about each kind of waste in a kernel, in the terms of its language.

use ferry_counters::Pattern;

use crate::report::bare_name;
use crate::source::Language;
use crate::{Kernel, Place, Step};

/// Rows of a shared array are at least this long. Lanes that lie closer are in one row.
const SHORTEST_ROW_BYTES: u64 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    C,
    Fortran,
    /// CUDA, HIP, and any other in which the program chooses each thread's elements.
    Grid,
}

fn step(text: impl Into<String>, code: impl Into<String>) -> Step {
    Step { text: text.into(), code: code.into(), file: None, before_line: None }
}

impl Dialect {
    pub fn of(kernel: &Kernel, start: &Place) -> Self {
        match Language::of(start) {
            _ if kernel.place.line.is_none() => Self::Grid,
            Language::C => Self::C,
            _ => Self::Fortran,
        }
    }

    /// The subscript along which elements are neighbours, and the directive for a parallel loop.
    fn terms(self) -> (&'static str, &'static str) {
        if self == Self::Fortran { ("first", "parallel do") } else { ("last", "parallel for") }
    }

    fn directive(self, words: &str) -> String {
        format!("{} {words}", if self == Self::Fortran { "!$omp" } else { "#pragma omp" })
    }

    pub fn swap_loops(self) -> Vec<Step> {
        let (subscript, parallel) = self.terms();
        if self == Self::Grid {
            let text = "Swap the indices, so that `threadIdx.x` goes into the last subscript. If each thread \
                        walks along a row or a chunk, let the threads of a block share it, in steps of `blockDim.x`.";
            return vec![step(text, "")];
        }
        let order = if self == Self::Fortran { "Fortran stores arrays by column. " } else { "" };
        let swap = format!(
            "{order}Swap the loops, or collapse them, so that neighbouring threads take neighbouring values of \
             the {subscript} subscript. Under `collapse`, that subscript's loop must be the innermost."
        );
        let otherwise = format!(
            "If the inner loop sums along that subscript, give the outer one `teams distribute` and the inner \
             one `{parallel} reduction`. If there is only one loop, remove its `schedule` clause."
        );
        vec![step(swap, "collapse(2)"), step(otherwise, "")]
    }

    pub fn transpose(self, arrays: &str) -> Vec<Step> {
        let text = format!(
            "The other accesses are contiguous, so to swap the {} would only move the waste. Store {arrays} \
             transposed, or pass the data through a tile in shared memory.",
            if self == Self::Grid { "indices" } else { "loops" }
        );
        vec![step(text, "")]
    }

    pub fn split_structures(self, arrays: &str) -> Vec<Step> {
        let text = format!(
            "Split {arrays} into a structure of arrays, with one array for each member that a thread uses. If \
             the members are a short dimension, make the thread's index the {} subscript.",
            self.terms().0
        );
        vec![step(text, "")]
    }

    pub fn avoid_banks(self, arrays: &str, stride: u64) -> Vec<Step> {
        let text = match stride >= SHORTEST_ROW_BYTES {
            true => format!(
                "Pad {arrays}: make the {} dimension one element longer, so that a column lies in different banks.",
                self.terms().0
            ),
            false => format!("Let neighbouring threads use neighbouring elements of {arrays}."),
        };
        vec![step(text, "")]
    }

    pub fn reduce(self, patterns: &[Pattern]) -> Vec<Step> {
        if self == Self::Grid {
            let text = "Use a reduction: combine the values of a block in registers and shared memory, as \
                        CUB's `BlockReduce` does, and let one thread of each block do the atomic.";
            return vec![step(text, "")];
        }
        // A clause takes a section as it was mapped, but no member of a structure.
        let item =
            patterns[0].variable.as_deref().filter(|it| !bare_name(it).contains(['.', '>', '%']));
        let text = "Remove the `atomic`, and add a `reduction` clause with its operator to the loop's directive.";
        vec![step(text, item.map(|it| format!("reduction(+: {it})")).unwrap_or_default())]
    }

    /// `has_idlers` if most threads of each team have no work.
    pub fn widen(self, has_idlers: bool) -> Vec<Step> {
        let combined = self.directive(&format!("target teams distribute {}", self.terms().1));
        vec![match self {
            Self::Grid => step("Launch more threads, each with a smaller part of its loop.", ""),
            _ if has_idlers => step("Share the loop among the threads of each team too.", combined),
            _ => step(
                "Give the loop more threads. If it has an inner loop with independent iterations, collapse the \
                 two. Otherwise remove any small `num_teams` or `thread_limit`, and add `teams distribute` if it lacks that.",
                combined + " collapse(2)",
            ),
        }]
    }

    pub fn make_spmd(self, is_optimised: bool) -> Vec<Step> {
        let combined = self.directive(&format!("target teams distribute {}", self.terms().1));
        let text = "Use the combined directive, with `collapse` for nested loops, and move the code that stands \
                    between `teams` and `parallel` into the loop or into a kernel of its own.";
        let optimise = (!is_optimised)
            .then(|| step("Compile with -O2, which converts most such kernels.", ""));
        optimise.into_iter().chain([step(text, combined)]).collect()
    }
}

pub fn keep_local() -> Vec<Step> {
    let text = "If each thread can have its own, pass its address to no function that the optimiser cannot see into, \
                such as `printf` or one behind a pointer. If a team does share it, declare it in the `teams` region.";
    vec![step(text, "")]
}
