//! The threads that help with launches. Whoever launches works too, so a launch never waits for a
//! helper to wake, and a forked child, which has none, still gets its work done.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;

use super::job::Job;
use super::worker;
use crate::lock;

struct Pool {
    /// One entry for each helper that a job could use.
    invitations: VecDeque<Arc<Job>>,
    helpers: usize,
    idle: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { invitations: VecDeque::new(), helpers: 0, idle: 0 });
static INVITED: Condvar = Condvar::new();

/// Asks for `helpers`. Launches at the same time share them.
pub fn invite(job: &Arc<Job>, helpers: usize) {
    if helpers == 0 {
        return;
    }
    let mut pool = lock(&POOL);
    pool.invitations.extend((0..helpers).map(|_| Arc::clone(job)));
    while pool.helpers < helpers && spawn() {
        pool.helpers += 1;
    }
    drop(pool);
    (0..helpers).for_each(|_| INVITED.notify_one());
}

/// Brings one more helper to a job, even if all are busy.
pub fn reinforce(job: &Arc<Job>) {
    let mut pool = lock(&POOL);
    pool.invitations.push_front(Arc::clone(job));
    if pool.idle == 0 && spawn() {
        pool.helpers += 1;
    }
    INVITED.notify_one();
}

/// Drops the invitations to a job that has ended.
pub fn withdraw(job: &Arc<Job>) {
    if Arc::strong_count(job) > 1 {
        lock(&POOL).invitations.retain(|it| !Arc::ptr_eq(it, job));
    }
}

/// A helper that cannot be had costs only speed.
fn spawn() -> bool {
    thread::Builder::new().name("ferry-vgpu".to_owned()).spawn(help).is_ok()
}

fn help() {
    loop {
        let mut pool = lock(&POOL);
        pool.idle += 1;
        let waited = INVITED.wait_while(pool, |pool| pool.invitations.is_empty());
        let mut pool = waited.unwrap_or_else(PoisonError::into_inner);
        pool.idle -= 1;
        let job = pool.invitations.pop_front();
        drop(pool);
        job.inspect(worker::take_part);
    }
}
