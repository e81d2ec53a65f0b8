//! Worksharing loops. Each entry point comes in four types: `4`, `4u`, `8` and `8u`.

mod callback;
mod dispatch;
mod fixed;
pub mod last;

use ferry_abi::extension::marks::Mark;
use ferry_abi::schedule as kind;

use super::Location;
use super::icv::Icvs;
use super::team::Width;
use crate::arch;
use crate::portable::schedule::Member;

/// This team's place among the teams.
fn league() -> Member {
    Member { rank: arch::block(), size: arch::grid_size() }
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
