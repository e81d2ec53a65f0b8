//! The threads that help with launches. Whoever launches works too, so a launch never waits for a
//! helper to wake.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Condvar, Mutex, Once, PoisonError};
use std::{ptr, thread};

use ferry_os::lock;

/// Work that several threads can share.
pub trait Task: Send + Sync + 'static {
    /// Works until nothing is left.
    fn take_part(self: Arc<Self>);
}

#[derive(Default)]
struct Pool {
    state: Mutex<State>,
    invited: Condvar,
}

#[derive(Default)]
struct State {
    /// One entry for each helper that a task could use.
    invitations: VecDeque<Arc<dyn Task>>,
    helpers: usize,
    idle: usize,
}

/// This process's pool. A forked child has no helpers, and one of its parent's may have held the
/// lock, so it starts a new one.
fn pool() -> &'static Pool {
    static POOL: AtomicPtr<Pool> = AtomicPtr::new(ptr::null_mut());
    static STARTED: Once = Once::new();
    extern "C" fn renew() {
        POOL.store(Box::leak(Box::default()), Ordering::Release);
    }
    STARTED.call_once(|| {
        renew();
        // SAFETY: the handler only allocates, which glibc has made ready for in the child.
        unsafe { libc::pthread_atfork(None, None, Some(renew)) };
    });
    // SAFETY: `renew` has stored a pool, and none is ever freed.
    unsafe { &*POOL.load(Ordering::Acquire) }
}

/// Asks for `helpers`. Tasks at the same time share them.
pub fn invite(task: &Arc<impl Task>, helpers: usize) {
    if helpers == 0 {
        return;
    }
    let pool = pool();
    let mut state = lock(&pool.state);
    state.invitations.extend((0..helpers).map(|_| Arc::clone(task) as Arc<dyn Task>));
    while state.helpers < helpers && pool.spawn() {
        state.helpers += 1;
    }
    drop(state);
    (0..helpers).for_each(|_| pool.invited.notify_one());
}

/// Brings one more helper to a task, even if all are busy.
pub fn reinforce(task: &Arc<impl Task>) {
    let pool = pool();
    let mut state = lock(&pool.state);
    state.invitations.push_front(Arc::clone(task) as Arc<dyn Task>);
    if state.idle < state.invitations.len() && pool.spawn() {
        state.helpers += 1;
    }
    pool.invited.notify_one();
}

/// Drops the invitations to a task that has ended.
pub fn withdraw(task: &Arc<impl Task>) {
    if Arc::strong_count(task) > 1 {
        let is_other = |it: &Arc<dyn Task>| !ptr::addr_eq(Arc::as_ptr(it), Arc::as_ptr(task));
        lock(&pool().state).invitations.retain(is_other);
    }
}

impl Pool {
    /// A helper that cannot be had costs only speed.
    fn spawn(&'static self) -> bool {
        thread::Builder::new().name("ferry-vgpu".to_owned()).spawn(|| self.help()).is_ok()
    }

    fn help(&self) {
        loop {
            let mut state = lock(&self.state);
            state.idle += 1;
            let waited = self.invited.wait_while(state, |it| it.invitations.is_empty());
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            state.idle -= 1;
            let task = state.invitations.pop_front();
            drop(state);
            task.into_iter().for_each(Task::take_part);
        }
    }
}
