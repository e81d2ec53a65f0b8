//! Keeps `fork` from copying a runtime that is at work.
//!
//! `fork` copies one thread, so a lock that another held would stay held in the child. This module
//! counts the threads inside, and `fork` waits until there are none. If one stays too long, in a
//! long kernel say, the child may not offload, and is told so if it tries.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

const FORK_TIMEOUT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_micros(50);

/// Threads inside. They are spread over cache lines, so that entering contends with nobody.
static INSIDE: [Counter; 64] = [const { Counter(AtomicU32::new(0)) }; _];

#[repr(align(128))]
struct Counter(AtomicU32);

static STATE: AtomicU8 = AtomicU8::new(OPEN);
const OPEN: u8 = 0;
/// A fork is waiting for threads to leave, or has seen them all leave.
const FORKING: u8 = 1;
/// A fork has given up waiting.
const FORKING_IN_HASTE: u8 = 2;
/// This process is the child of such a fork.
const BROKEN: u8 = 3;

struct Visitor {
    counter: Cell<Option<&'static AtomicU32>>,
    is_inside: Cell<bool>,
}

thread_local! {
    static VISITOR: Visitor = const { Visitor { counter: Cell::new(None), is_inside: Cell::new(false) } };
}

/// This thread's stay inside, which ends when this is dropped.
pub struct Visit(&'static AtomicU32);

/// This process is the child of a fork that could not wait.
pub struct Broken;

/// Counts this thread as inside; `None` if it is already.
#[inline]
pub fn arrive() -> Result<Option<Visit>, Broken> {
    let counter = VISITOR.with(|visitor| {
        let counter = visitor.counter.get().unwrap_or_else(|| visitor.choose_counter());
        (!visitor.is_inside.replace(true)).then_some(counter)
    });
    let Some(counter) = counter else { return Ok(None) };
    counter.fetch_add(1, SeqCst);
    if STATE.load(SeqCst) != OPEN {
        wait_outside(counter)?;
    }
    Ok(Some(Visit(counter)))
}

impl Drop for Visit {
    #[inline]
    fn drop(&mut self) {
        VISITOR.with(|visitor| visitor.is_inside.set(false));
        self.0.fetch_sub(1, Release);
    }
}

impl Visitor {
    #[cold]
    fn choose_counter(&self) -> &'static AtomicU32 {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let counter = &INSIDE[NEXT.fetch_add(1, Relaxed) % INSIDE.len()].0;
        self.counter.set(Some(counter));
        counter
    }
}

#[cold]
fn wait_outside(counter: &AtomicU32) -> Result<(), Broken> {
    while STATE.load(SeqCst) != OPEN {
        if is_broken() {
            return Err(Broken);
        }
        counter.fetch_sub(1, SeqCst);
        thread::sleep(PAUSE);
        counter.fetch_add(1, SeqCst);
    }
    Ok(())
}

/// Whether locks may be held by threads that this process does not have.
pub fn is_broken() -> bool {
    STATE.load(Relaxed) == BROKEN
}

/// Call it after libomp has started. Handlers run last first, and libomp's own takes locks that a
/// kernel on the host device needs in order to finish.
pub fn guard() {
    // SAFETY: the handlers are functions of a library that is never unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
}

extern "C" fn before_fork() {
    while let Err(state) = STATE.compare_exchange(OPEN, FORKING, SeqCst, SeqCst) {
        if state == BROKEN {
            return;
        }
        thread::sleep(PAUSE);
    }
    if !wait_until_alone(FORK_TIMEOUT) {
        STATE.store(FORKING_IN_HASTE, SeqCst);
    }
}

/// Whether all other threads were outside at some moment within `timeout`.
pub fn wait_until_alone(timeout: Duration) -> bool {
    let own = VISITOR.with(|visitor| u32::from(visitor.is_inside.get()));
    wait_until(timeout, || INSIDE.iter().map(|counter| counter.0.load(SeqCst)).sum::<u32>() <= own)
}

/// Whether `condition` held at some moment within `timeout`.
pub fn wait_until(timeout: Duration, condition: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > timeout {
            return false;
        }
        thread::sleep(PAUSE);
    }
    true
}

extern "C" fn in_parent() {
    if !is_broken() {
        STATE.store(OPEN, SeqCst);
    }
}

extern "C" fn in_child() {
    // A thread that was only looking in may have been counted.
    INSIDE.iter().for_each(|counter| counter.0.store(0, Relaxed));
    VISITOR.with(|visitor| {
        if let Some(counter) = visitor.counter.get() {
            counter.store(u32::from(visitor.is_inside.get()), Relaxed);
        }
    });
    STATE.store(if STATE.load(SeqCst) == FORKING { OPEN } else { BROKEN }, SeqCst);
}
