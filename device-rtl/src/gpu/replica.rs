//! flang's `teams distribute` with one `parallel do` inside, which it marks as a converted kernel
//! though nothing has converted it.
//!
//! Every thread then runs the code around the region, on a replica of the team's variables in its own
//! stack. So the result of a reduction must reach every thread, or they would go on to store
//! different values.

use super::mode::{self, Mode};
use super::storage::{Feature, shared};
use super::team::Width;
use crate::arch;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Variables {
    /// With `num_teams(1)`, a reduction may just as well be into a mapped variable.
    MaybeMapped,
    OfTheTeam,
    Replicated,
}

shared! {
    static VARIABLES: Variables;
    static PASSED: u64;
}

static REPLICAS: Feature = Feature::new();

pub fn start(most_teams: i32) {
    VARIABLES.set(if most_teams == 1 { Variables::MaybeMapped } else { Variables::OfTheTeam });
}

/// Only flang leaves a `distribute` loop to the runtime. Every thread of the block calls this.
#[inline(always)]
pub fn note_distribute_loop() {
    if mode::current() == Mode::Converted && VARIABLES.get() == Variables::OfTheTeam {
        REPLICAS.mark_used();
        arch::aligned_barrier();
        VARIABLES.set(Variables::Replicated);
    }
}

/// Whether each thread of the outermost region has variables of its own outside it.
#[inline(always)]
pub fn are_in_use() -> bool {
    REPLICAS.is_used()
        && mode::current() == Mode::Converted
        && VARIABLES.get() == Variables::Replicated
}

/// The `value` of thread 0. Every thread of the outermost region calls this.
#[inline(always)]
pub fn of_first_thread(value: u64) -> u64 {
    if arch::thread() == 0 {
        PASSED.set(value);
    }
    Width::outermost().barrier();
    let passed = PASSED.get();
    Width::outermost().barrier();
    passed
}
