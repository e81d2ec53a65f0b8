//! What compiled code calls: the parts of a GPU and its driver that are not arithmetic.
//!
//! # Safety
//! Only compiled code calls a service, so each runs on a fiber.

mod events;
mod maths;
mod output;

use ferry_plugin::Timestamp;

pub use maths::arity;

use crate::processor::raise;
use crate::run::{self, Arrival, BARRIERS, Exchange, Operation, Request};

/// Ticks per second of every clock that a kernel can read.
pub const CLOCK_HZ: u64 = 1_000_000_000;

pub const BARRIER: &str = "barrier";
/// Stands in for the wait at a barrier that the device runtime counts itself, so that it is an event.
pub const COUNTED_BARRIER: &str = "counted_barrier";
pub const EVENT: &str = "event";
pub const ATOMIC_DONE: &str = "atomic_done";
/// A warp operation with a mask.
pub const WARP: &str = "warp";
/// A warp operation on whichever lanes are active.
pub const CONVERGE: &str = "converge";
pub const YIELD: &str = "yield";
/// Lets other threads run, though this one waits for none.
pub const TURN: &str = "turn";
pub const EXIT: &str = "exit";
/// Notes where a thread of a split kernel waits, for a backtrace.
pub const LOCATE: &str = "locate";
pub const TRAP: &str = "trap";
pub const UNREACHABLE: &str = "unreachable";
pub const CLOCK: &str = "clock";

/// The address of the service called `name`.
pub fn find(name: &str) -> Option<usize> {
    let service = match name {
        BARRIER => barrier as *const (),
        COUNTED_BARRIER => counted_barrier as *const (),
        EVENT => events::event as *const (),
        ATOMIC_DONE => events::atomic_done as *const (),
        WARP => warp as *const (),
        CONVERGE => converge as *const (),
        YIELD => give_way as *const (),
        TURN => end_turn as *const (),
        EXIT => exit as *const (),
        LOCATE => run::note_place as *const (),
        TRAP => trap as *const (),
        UNREACHABLE => unreachable as *const (),
        CLOCK => clock as *const (),
        "malloc" => malloc as *const (),
        "free" => free as *const (),
        "vprintf" => output::vprintf as *const (),
        "__assertfail" | "__assert_fail" => output::assert_fail as *const (),
        _ => return maths::find(name),
    };
    Some(service as usize)
}

/// Gives the threads that arrived in the high half, and those with a true predicate in the low.
unsafe extern "C" fn barrier(number: u32, threads: u32, passes: u32, predicate: u32) -> u64 {
    let (passes, votes) = (passes != 0, u8::from(predicate != 0));
    if number as usize >= BARRIERS {
        // SAFETY: see the module.
        unsafe { raise(format!("used barrier {number} of {BARRIERS}")) }
    }
    let arrival = Arrival { barrier: number as u8, threads, passes, votes };
    // SAFETY: see the module.
    unsafe { run::wait(Request::Barrier(arrival)) }
}

unsafe extern "C" fn counted_barrier(weight: u32) {
    // SAFETY: see the module.
    unsafe { run::wait(Request::Counted(weight)) };
}

unsafe extern "C" fn warp(operation: Operation, value: u64, lane: u32, mask: u64) -> u64 {
    if mask == 0 {
        // SAFETY: see the module.
        unsafe { raise("gave a warp operation an empty mask".to_owned()) }
    }
    // SAFETY: see the module.
    unsafe { run::wait(Request::Masked(Exchange { operation, operand: lane as u8, value }, mask)) }
}

unsafe extern "C" fn converge(operation: Operation, value: u64, lane: u32) -> u64 {
    // SAFETY: see the module.
    unsafe { run::wait(Request::Converge(Exchange { operation, operand: lane as u8, value })) }
}

unsafe extern "C" fn give_way() {
    // SAFETY: see the module.
    unsafe { run::wait(Request::Poll) };
}

unsafe extern "C" fn end_turn() {
    // SAFETY: see the module.
    unsafe { run::wait(Request::Turn) };
}

unsafe extern "C" fn exit() -> ! {
    // SAFETY: see the module.
    unsafe { run::exit_thread() }
}

unsafe extern "C" fn trap() -> ! {
    // SAFETY: see the module.
    unsafe { raise("trapped".to_owned()) }
}

unsafe extern "C" fn unreachable() -> ! {
    let what = "reached code that the compiler removed for its undefined behaviour";
    // SAFETY: see the module.
    unsafe { raise(what.to_owned()) }
}

extern "C" fn clock() -> u64 {
    Timestamp::now().0
}

unsafe extern "C" fn malloc(bytes: usize) -> usize {
    // SAFETY: see the module.
    unsafe { run::with_job(|job| job.kernel.machine.heap.allocate(bytes)) }.unwrap_or(0)
}

unsafe extern "C" fn free(block: usize) {
    // SAFETY: see the module.
    if block != 0 && !unsafe { run::with_job(|job| job.kernel.machine.heap.release(block)) } {
        // SAFETY: see the module.
        unsafe { raise(format!("freed {block:#x}, which is no live result of `malloc`,")) }
    }
}
