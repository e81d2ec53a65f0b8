//! Locks and `critical`.
//!
//! The lanes of an AMD wave run in step, so one that waits for a lock keeps the lane that holds it
//! from going on. clang avoids that for `critical` by letting lanes in one at a time. For the lock
//! routines nothing can, so we notice it and end the kernel instead of hanging.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use ferry_abi::extension::record::Problem;

use super::Location;
use super::debug::report;
use crate::arch::{self, MAX_THREADS};

const FREE: u32 = 0;

/// Failed attempts, with the same lane of our wave holding the lock, that count as a deadlock.
/// They take several seconds on a GPU.
const PATIENCE: u32 = 1 << 23;

/// `omp_lock_t`, `omp_nest_lock_t`, and the start of a critical section's name.
#[repr(C)]
struct Lock {
    holder: AtomicU32,
    /// How often the holder has set a nestable lock.
    depth: AtomicU32,
}

/// This thread, as a holder: never [`FREE`], and differing only in the low bits within a warp.
fn me() -> u32 {
    1 << 31 | arch::block().wrapping_mul(MAX_THREADS as u32) | arch::thread()
}

impl Lock {
    fn reset(&self) {
        self.holder.store(FREE, Relaxed);
        self.depth.store(0, Relaxed);
    }

    fn is_mine(&self) -> bool {
        self.holder.load(Relaxed) == me()
    }

    /// Fails with the holder.
    fn try_acquire(&self) -> Result<(), u32> {
        self.holder.compare_exchange(FREE, me(), Relaxed, Relaxed)?;
        arch::fence_device();
        Ok(())
    }

    fn acquire(&self) {
        check!(!self.is_mine());
        let (mut blocker, mut attempts) = (FREE, 0);
        while let Err(holder) = self.try_acquire() {
            if arch::LOCK_STEP && holder ^ me() < arch::warp_size() {
                attempts = if holder == blocker { attempts + 1 } else { 0 };
                blocker = holder;
                if attempts == PATIENCE {
                    report::fail(Problem::LockStep, 0, 0);
                }
            }
            arch::pause();
        }
    }

    fn release(&self) {
        check!(self.is_mine());
        arch::fence_device();
        self.holder.store(FREE, Relaxed);
    }

    /// Changes the depth of a lock that we hold, and returns the new one.
    fn nest(&self, change: i32) -> u32 {
        let depth = self.depth.load(Relaxed).wrapping_add_signed(change);
        self.depth.store(depth, Relaxed);
        depth
    }
}

forward! {
    fn __kmpc_critical(_: Location, _: i32, name: &Lock) = name.acquire();
    fn __kmpc_critical_with_hint(_: Location, _: i32, name: &Lock, _hint: i32) = name.acquire();
    fn __kmpc_end_critical(_: Location, _: i32, name: &Lock) = name.release();

    fn omp_init_lock(lock: &Lock) = lock.reset();
    fn omp_init_lock_with_hint(lock: &Lock, _hint: i32) = lock.reset();
    fn omp_destroy_lock(lock: &Lock) = check!(lock.holder.load(Relaxed) == FREE);
    fn omp_set_lock(lock: &Lock) = lock.acquire();
    fn omp_unset_lock(lock: &Lock) = lock.release();
    fn omp_test_lock(lock: &Lock) -> i32 = lock.try_acquire().is_ok().into();

    fn omp_init_nest_lock(lock: &Lock) = lock.reset();
    fn omp_init_nest_lock_with_hint(lock: &Lock, _hint: i32) = lock.reset();
    fn omp_destroy_nest_lock(lock: &Lock) = check!(lock.holder.load(Relaxed) == FREE);
}

#[unsafe(no_mangle)]
extern "C" fn omp_set_nest_lock(lock: &Lock) {
    trace!();
    if !lock.is_mine() {
        lock.acquire();
    }
    lock.nest(1);
}

#[unsafe(no_mangle)]
extern "C" fn omp_unset_nest_lock(lock: &Lock) {
    trace!();
    check!(lock.is_mine());
    if lock.nest(-1) == 0 {
        lock.release();
    }
}

#[unsafe(no_mangle)]
extern "C" fn omp_test_nest_lock(lock: &Lock) -> u32 {
    trace!();
    if lock.is_mine() || lock.try_acquire().is_ok() { lock.nest(1) } else { 0 }
}
