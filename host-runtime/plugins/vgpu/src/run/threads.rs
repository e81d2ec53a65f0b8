//! Runs a worker's threads, and switches between those that have become fibers.
//!
//! Every fiber reaches the worker through GS, and borrows it only between two switches.

use std::io;
use std::sync::{Arc, Mutex};

use ferry_os::{lock, page_bytes};
use ferry_plugin::{Error, Result};

use super::job::Job;
use super::pool::Task;
use super::team::Step;
use super::worker::{Request, Worker};
use super::{report, split};
use crate::events::Event;
use crate::processor::fiber::{self, Suspended};
use crate::processor::{self, Core, DefaultArithmetic, Failure, Processor, fail};

#[allow(clippy::vec_box, reason = "a worker is large, and its registers hold its address")]
static SPARE_WORKERS: Mutex<Vec<Box<Worker>>> = Mutex::new(Vec::new());

impl Task for Job {
    fn take_part(self: Arc<Self>) {
        take_part(&self);
    }
}

/// Runs teams of `job` until none is left.
pub fn take_part(job: &Arc<Job>) {
    let Some(core) = job.join() else { return };
    let mut worker = lock(&SPARE_WORKERS).pop().unwrap_or_default();
    // SAFETY: the worker is ours alone.
    let ran = unsafe { run(&raw mut *worker, job, core) };
    let outcome = match ran {
        Ok(()) => conclude(&mut worker, job),
        Err(cause) => Err(Error::Driver(format!("cannot run a team: {cause}"))),
    };
    worker.retire();
    lock(&SPARE_WORKERS).push(worker);
    job.leave(outcome);
}

/// # Safety
/// Nothing else uses `worker`.
unsafe fn run(worker: *mut Worker, job: &Arc<Job>, core: usize) -> io::Result<()> {
    let processor = worker.cast::<Processor>();
    // SAFETY: the caller's promise. The borrow ends before a fiber runs.
    let idle = unsafe { &mut *worker };
    idle.prepare(job, core, worker as usize)?;
    if !idle.begin_team() {
        return Ok(());
    }
    let (mut top, mut body) =
        (idle.processor.take_stack()?, run_threads as unsafe extern "C" fn() -> !);
    if let Some(bytes) = job.kernel.about.context_bytes {
        (top, body) = ((top - bytes) / page_bytes() * page_bytes(), split::run_teams);
        idle.processor.registers.contexts = top;
    }
    Processor::install(processor)?;
    let (_watch, _arithmetic) = (processor::watch(processor)?, DefaultArithmetic::begin());
    idle.processor.subscribe(&job.subscribers);
    Core(&idle.processor).tell_all(&Event::TeamBegin);
    // SAFETY: the stack is fresh, and GS starts at the worker.
    unsafe { fiber::start(&raw mut (*processor).home, top, body) };
    // SAFETY: no fiber runs any more.
    let idle = unsafe { &mut *worker };
    if matches!(idle.processor.failure, Some(Failure::Deadlock)) {
        idle.team.note_deadlock();
        idle.tell_meetings();
    }
    idle.processor.unsubscribe();
    Ok(())
}

/// How the worker's share has ended.
fn conclude(worker: &mut Worker, job: &Job) -> Result<()> {
    match worker.processor.failure.take() {
        None | Some(Failure::Cancelled) => Ok(()),
        Some(failure) => {
            job.cancel();
            Err(report::describe(failure, worker, job))
        }
    }
}

/// # Safety
/// The caller runs on a fiber, and drops the borrow before it switches or runs compiled code.
#[inline(always)]
pub unsafe fn current<'a>() -> &'a mut Worker {
    // SAFETY: the caller's promise. Only `run` installs a processor, and that is a worker's.
    unsafe { &mut *Processor::current().cast() }
}

/// The body of every fiber.
unsafe extern "C" fn run_threads() -> ! {
    loop {
        // SAFETY: this is a fiber.
        let worker = unsafe { current() };
        worker.begin_threads();
        let (entry, arguments) = (worker.job().kernel.entry, worker.job().arguments());
        // SAFETY: whoever launched vouches for the arguments.
        unsafe { entry(arguments) };
        // SAFETY: this is a fiber.
        unsafe { end_thread() };
    }
}

/// Returns only if this fiber's stack should run more threads.
///
/// # Safety
/// The caller runs on a fiber.
#[inline]
unsafe fn end_thread() {
    // SAFETY: the caller's promise.
    let worker = unsafe { current() };
    let stack = worker.processor.stack;
    let next = match worker.end_thread() {
        Step::Start => return,
        Step::Done if worker.end_team() => return,
        Step::Done => worker.processor.home,
        Step::Resume(thread) => worker.enter(thread),
        // SAFETY: the caller's promise.
        Step::Deadlock => unsafe { fail(Failure::Deadlock) },
    };
    worker.processor.stacks.give_back(stack);
    // SAFETY: home and the team's waiting threads were suspended on this thread.
    unsafe { fiber::resume(next) }
}

/// Ends the running thread.
///
/// # Safety
/// The caller runs on a fiber, whose stack holds nothing that needs dropping.
pub unsafe fn exit_thread() -> ! {
    // SAFETY: the caller's promise. Nothing on this stack is needed, so it can start afresh.
    unsafe {
        end_thread();
        let Processor { stacks, stack, .. } = &current().processor;
        fiber::start(&mut Suspended::default(), stacks.top(*stack), run_threads);
    }
    unreachable!("an abandoned fiber was resumed")
}

/// Lends the launch that the caller is part of.
///
/// # Safety
/// The caller runs on a fiber, and `read` does not switch.
pub unsafe fn with_job<T>(read: impl FnOnce(&Job) -> T) -> T {
    // SAFETY: the caller's promise.
    read(unsafe { current() }.job())
}

/// Lets other threads run until the request is met, and returns what it gave.
///
/// # Safety
/// The caller runs on a fiber, and was called by compiled code.
#[inline(always)]
pub unsafe fn wait(request: Request) -> u64 {
    // SAFETY: the caller's promise. The borrow ends before the switch.
    let worker = unsafe { current() };
    if matches!(request, Request::Poll | Request::Turn) && worker.job().has_failed() {
        // SAFETY: the caller's promise.
        unsafe { fail(Failure::Cancelled) }
    }
    // SAFETY: the caller's promise.
    let thread = unsafe { worker.suspend(request) };
    // SAFETY: the caller's promise, and the team knows that `thread` waits.
    unsafe { hand_over(worker, thread) };
    // SAFETY: the caller's promise.
    let worker = unsafe { current() };
    match request {
        Request::Barrier(_) => worker.team.tally(thread),
        Request::Masked(..) | Request::Converge(_) => worker.team.result(thread),
        Request::Counted(_) | Request::Poll | Request::Turn => 0,
    }
}

/// Runs other threads until it is the turn of `thread` again.
///
/// # Safety
/// The caller runs on the fiber of `thread`, which the team of `worker` knows to be waiting.
#[inline(always)]
unsafe fn hand_over(worker: *mut Worker, thread: u16) {
    // SAFETY: the borrow ends before the switch, which resumes a fiber of this team or starts one
    // on a free stack.
    unsafe {
        let worker = &mut *worker;
        match worker.team.next() {
            Step::Resume(next) if next == thread => {}
            Step::Resume(next) => {
                let to = worker.enter(next);
                fiber::switch(&raw mut worker.fibers[usize::from(thread)].suspended, to);
            }
            Step::Start => {
                let top =
                    worker.processor.take_stack().unwrap_or_else(|it| fail(Failure::NoStack(it)));
                fiber::start(
                    &raw mut worker.fibers[usize::from(thread)].suspended,
                    top,
                    run_threads,
                );
            }
            Step::Done | Step::Deadlock => fail(Failure::Deadlock),
        }
    }
}
