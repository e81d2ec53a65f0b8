//! Worksharing loops. Each entry point comes in four types: `4`, `4u`, `8` and `8u`.

mod callback;
mod dispatch;
mod fixed;
pub mod last;

use ferry_abi::extension::marks::Mark;

use super::Location;
use super::icv::Icvs;
use super::team::Width;
use crate::arch;
use crate::portable::schedule::Member;

/// `sched_type`, without its modifiers.
mod kind {
    pub const STATIC_CHUNKED: i32 = 33;
    pub const STATIC: i32 = 34;
    pub const RUNTIME: i32 = 37;
    pub const AUTO: i32 = 38;
    pub const STATIC_SIMD: i32 = 45;
    pub const RUNTIME_SIMD: i32 = 47;
    /// Added to each of the above in a loop with `ordered`.
    pub const ORDERED: i32 = 32;
    pub const DISTRIBUTE_CHUNKED: i32 = 91;
    pub const DISTRIBUTE: i32 = 92;
    /// Chunks dealt across every thread of the grid.
    pub const GRID_CHUNKED: i32 = 93;

    pub fn without_modifiers(schedule: i32) -> i32 {
        schedule & !(1 << 29 | 1 << 30)
    }
}

/// This team's place among the teams.
fn league() -> Member {
    Member { rank: arch::block(), size: arch::grid_size() }
}

/// The place of `member` among the threads of all teams.
fn across_teams(member: Member) -> Member {
    Member {
        rank: arch::block() * member.size + member.rank,
        size: arch::grid_size() * member.size,
    }
}

fn is_doacross() -> bool {
    Icvs::current().has(Icvs::DOACROSS)
}

/// After `nowait`, a program may count on two loops with the same static schedule giving an iteration
/// to the same thread. Here thread 0 gets them all, so the team meets before and after.
#[inline(always)]
fn switch_doacross(is_on: bool) {
    Width::current().barrier();
    Icvs::update(|icvs| icvs.switch(Icvs::DOACROSS, is_on));
}

/// To tools, the ordered parts of a loop are as if under one lock. A nested loop, which one thread
/// runs, orders nothing for the rest of the team.
#[inline(always)]
fn mark_turn(mark: Mark) {
    if Width::current() != Width::ONE {
        arch::mark(mark, 0);
    }
}

// A loop with `ordered` or `ordered(n)` runs its chunks one after another, so each iteration finds
// all earlier ones finished.
forward! {
    fn __kmpc_ordered(_: Location, _: i32) = mark_turn(Mark::Locked);
    fn __kmpc_end_ordered(_: Location, _: i32) = mark_turn(Mark::Unlocking);
    fn __kmpc_doacross_init(_: Location, _: i32, _dimensions: i32, _bounds: *const i64) =
        switch_doacross(true);
    fn __kmpc_doacross_wait(_: Location, _: i32, _iteration: *const i64) = mark_turn(Mark::Locked);
    fn __kmpc_doacross_post(_: Location, _: i32, _iteration: *const i64) = mark_turn(Mark::Unlocking);
    fn __kmpc_doacross_fini(_: Location, _: i32) = switch_doacross(false);
}
