//! Locks and `critical`.
//!
//! The lanes of an AMD wave run in step, so one that waits for a lock keeps the lane that holds it
//! from going on. Lanes therefore enter `critical` one at a time. For the lock routines nothing can
//! arrange that, so we notice it and end the kernel instead of hanging.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use ferry_abi::extension::marks::Mark;
use ferry_abi::extension::record::Problem;

use super::Location;
use super::debug::report;
use crate::arch::{self, MAX_THREADS};

const FREE: u32 = 0;

/// Failed attempts, with the same lane of our wave holding the lock, that count as a deadlock.
/// They take several seconds on a GPU.
const RETRY_LIMIT: u32 = 1 << 23;

/// A spin lock that knows its holder. Zeroed memory is a free one.
#[repr(transparent)]
pub struct Mutex {
    holder: AtomicU32,
}

/// `omp_nest_lock_t`. `omp_lock_t` and a critical section's name start with just the mutex.
#[repr(C)]
struct NestLock {
    mutex: Mutex,
    /// How often the holder has set it.
    depth: AtomicU32,
}

/// This thread, as a holder: never [`FREE`], and differing only in the low bits within a warp.
fn me() -> u32 {
    1 << 31 | arch::block().wrapping_mul(MAX_THREADS as u32) | arch::thread()
}

impl Mutex {
    pub const fn new() -> Self {
        Self { holder: AtomicU32::new(FREE) }
    }

    fn reset(&self) {
        self.holder.store(FREE, Relaxed);
    }

    fn is_free(&self) -> bool {
        self.holder.load(Relaxed) == FREE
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

    pub fn acquire(&self) {
        check!(!self.is_mine());
        let (mut blocker, mut attempts, mut failures) = (FREE, 0, 0u32);
        while let Err(holder) = self.try_acquire() {
            if arch::LOCK_STEP && holder ^ me() < arch::warp_size() {
                attempts = if holder == blocker { attempts + 1 } else { 0 };
                blocker = holder;
                if attempts == RETRY_LIMIT {
                    report::fail(Problem::LockStep, 0, 0);
                }
            }
            arch::back_off(failures);
            failures = failures.saturating_add(1);
        }
    }

    pub fn release(&self) {
        check!(self.is_mine());
        arch::fence_device();
        self.holder.store(FREE, Relaxed);
    }
}

/// The same operations on a lock of the program's, which tools are told of.
impl Mutex {
    fn set(&self) {
        self.acquire();
        arch::mark_at(Mark::Locked, self, 1);
    }

    fn test(&self) -> bool {
        self.try_acquire().inspect(|()| arch::mark_at(Mark::Locked, self, 0)).is_ok()
    }

    fn unset(&self) {
        arch::mark_at(Mark::Unlocking, self, 0);
        self.release();
    }
}

impl NestLock {
    fn reset(&self) {
        self.mutex.reset();
        self.depth.store(0, Relaxed);
    }

    /// Changes the depth of a lock that we hold, and returns the new one.
    fn nest(&self, change: i32) -> u32 {
        let depth = self.depth.load(Relaxed).wrapping_add_signed(change);
        self.depth.store(depth, Relaxed);
        depth
    }
}

forward! {
    fn __kmpc_critical(_: Location, _: i32, name: &Mutex) = name.set();
    fn __kmpc_critical_with_hint(_: Location, _: i32, name: &Mutex, _hint: i32) = name.set();
    fn __kmpc_end_critical(_: Location, _: i32, name: &Mutex) = name.unset();

    fn omp_init_lock(lock: &Mutex) = lock.reset();
    fn omp_init_lock_with_hint(lock: &Mutex, _hint: i32) = lock.reset();
    fn omp_destroy_lock(lock: &Mutex) = check!(lock.is_free());
    fn omp_set_lock(lock: &Mutex) = lock.set();
    fn omp_unset_lock(lock: &Mutex) = lock.unset();
    fn omp_test_lock(lock: &Mutex) -> i32 = lock.test().into();

    fn omp_init_nest_lock(lock: &NestLock) = lock.reset();
    fn omp_init_nest_lock_with_hint(lock: &NestLock, _hint: i32) = lock.reset();
    fn omp_destroy_nest_lock(lock: &NestLock) = check!(lock.mutex.is_free());
}

// The repair `critical-turns` calls these. Lanes that do not run in step share one turn.
forward! {
    fn __ferry_last_turn() -> u64 = last_turn().into();
    fn __ferry_own_turn() -> u64 = (arch::thread() & last_turn()).into();
    fn __ferry_end_turn() = if arch::LOCK_STEP {
        arch::sync_lanes(u64::MAX);
    };
}

fn last_turn() -> u32 {
    if arch::LOCK_STEP { arch::warp_size() - 1 } else { 0 }
}

#[unsafe(no_mangle)]
extern "C" fn omp_set_nest_lock(lock: &NestLock) {
    trace!();
    if !lock.mutex.is_mine() {
        lock.mutex.set();
    }
    lock.nest(1);
}

#[unsafe(no_mangle)]
extern "C" fn omp_unset_nest_lock(lock: &NestLock) {
    trace!();
    check!(lock.mutex.is_mine());
    if lock.nest(-1) == 0 {
        lock.mutex.unset();
    }
}

#[unsafe(no_mangle)]
extern "C" fn omp_test_nest_lock(lock: &NestLock) -> u32 {
    trace!();
    if lock.mutex.is_mine() || lock.mutex.test() { lock.nest(1) } else { 0 }
}
