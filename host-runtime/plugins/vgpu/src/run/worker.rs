//! One core's share of a launch: it runs one team at a time, switching between its fibers.
//!
//! Every fiber reaches the worker through GS, and borrows it only between two switches.

use std::arch::asm;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use ferry_plugin::{Error, Result};

use super::failure::{self, Failure};
use super::fiber::{self, Suspended};
use super::job::Job;
use super::memory::{Guarded, Stacks};
use super::stall::Stall;
use super::team::{Step, Team};
use super::{Arrival, Core, Exchange, signals};
use crate::card::MAX_THREADS;
use crate::lock;
use crate::registers::{DispatchPacket, ImplicitArguments, Position, Registers, ThreadId};

/// Why a thread gives way.
#[derive(Clone, Copy)]
pub enum Request {
    Barrier(Arrival),
    Warp(Exchange),
    /// It may be waiting for another thread to change memory.
    Poll,
    /// It has run for a while.
    Turn,
}

/// A thread that has waited, and so has a stack of its own.
#[derive(Clone, Copy, Default)]
pub(super) struct Fiber {
    suspended: Suspended,
    thread: ThreadId,
    pub frame: usize,
    pub stack: u16,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Worker {
    pub registers: Registers,
    pub team: Team,
    pub team_index: u64,
    pub fibers: Vec<Fiber>,
    pub stacks: Stacks,
    /// The one in use.
    pub stack: u16,
    pub shared: Option<Guarded>,
    /// The code that started the first fiber.
    pub home: Suspended,
    pub failure: Option<Failure>,
    job: Option<Arc<Job>>,
    turns: Range<u64>,
    /// Whether the running fiber has not waited yet, and so may be looping over threads.
    fresh: bool,
    tracks_position: bool,
    stall: Stall,
}

#[allow(clippy::vec_box, reason = "a worker is large, and its registers hold its address")]
static SPARE_WORKERS: Mutex<Vec<Box<Worker>>> = Mutex::new(Vec::new());

/// Runs teams of `job` until none is left.
pub(super) fn take_part(job: &Arc<Job>) {
    let Some(core) = job.join() else { return };
    let worker = Box::into_raw(lock(&SPARE_WORKERS).pop().unwrap_or_default());
    // SAFETY: the worker is ours alone, and no fiber is left when `run` returns.
    let (outcome, mut worker) = unsafe { (run(worker, job, core), Box::from_raw(worker)) };
    worker.stall.end(job);
    worker.job = None;
    lock(&SPARE_WORKERS).push(worker);
    job.leave(outcome);
}

/// # Safety
/// Nothing else uses `worker`.
unsafe fn run(worker: *mut Worker, job: &Arc<Job>, core: usize) -> Result<()> {
    const ARCH_SET_GS: libc::c_int = 0x1001;
    let unable = |cause: io::Error| Error::Driver(format!("cannot run a team: {cause}"));
    // SAFETY: each borrow ends before a fiber runs, and the stack is fresh. Nothing else uses GS.
    unsafe {
        (*worker).prepare(job, core, worker as usize).map_err(unable)?;
        if libc::syscall(libc::SYS_arch_prctl, ARCH_SET_GS, worker) != 0 {
            return Err(unable(io::Error::last_os_error()));
        }
        if (*worker).begin_team() {
            let _watch = signals::watch(worker).map_err(unable)?;
            let top = (*worker).take_stack().map_err(unable)?;
            job.monitors.iter().for_each(|it| Arc::clone(it).on_core_begin(Core(&*worker)));
            fiber::start(&raw mut (*worker).home, top, run_threads);
            job.monitors.iter().for_each(|it| it.on_core_end(Core(&*worker)));
        }
        match (*worker).failure.take() {
            None | Some(Failure::Cancelled) => Ok(()),
            Some(failure) => {
                job.cancel();
                Err(failure::describe(failure, &*worker, job))
            }
        }
    }
}

/// # Safety
/// The caller runs on a fiber, and drops the borrow before it switches or runs compiled code.
#[inline(always)]
pub(super) unsafe fn current<'a>() -> &'a mut Worker {
    let worker: *mut Worker;
    // SAFETY: GS starts at the worker's registers, whose first field is their own address.
    unsafe {
        asm!("mov {}, gs:[0]", out(reg) worker, options(nostack, readonly, preserves_flags));
        &mut *worker
    }
}

/// The body of every fiber.
unsafe extern "C" fn run_threads() -> ! {
    loop {
        // SAFETY: this is a fiber. Whoever launched vouches for the arguments.
        unsafe {
            let worker = current();
            let threads = worker.team.unstarted().as_ptr_range();
            (worker.fresh, worker.registers.last_thread) = (true, threads.end as usize);
            worker.registers.first_thread = threads.start as usize;
            worker.registers.patience = worker.team.patience();
            worker.registers.iterations = worker.registers.patience;
            (worker.job().kernel.entry)(worker.registers.arguments as *const u8);
            end_thread();
        }
    }
}

/// Returns only if this fiber's stack should run more threads.
///
/// # Safety
/// The caller runs on a fiber.
#[inline]
unsafe fn end_thread() {
    // SAFETY: the caller's promise. The borrow ends before the jump.
    unsafe {
        let worker = current();
        let next = match worker.end_thread() {
            Step::Start => return,
            Step::Done if worker.end_team() => return,
            Step::Done => {
                worker.stacks.give_back(worker.stack);
                worker.home
            }
            Step::Resume(thread) => {
                worker.stacks.give_back(worker.stack);
                worker.enter(thread)
            }
            Step::Deadlock => fail(Failure::Deadlock),
        };
        fiber::resume(next)
    }
}

/// Ends the running thread.
///
/// # Safety
/// The caller runs on a fiber, whose stack holds nothing that needs dropping.
pub unsafe fn exit_thread() -> ! {
    // SAFETY: the caller's promise. Nothing on this stack is needed, so it can start afresh.
    unsafe {
        end_thread();
        let worker = current();
        fiber::start(&mut Suspended::default(), worker.stacks.top(worker.stack), run_threads);
    }
    unreachable!("an abandoned fiber was resumed")
}

/// Ends the launch.
///
/// # Safety
/// The caller runs on a fiber.
pub unsafe fn fail(failure: Failure) -> ! {
    // SAFETY: the caller's promise. Home is suspended for as long as fibers run.
    unsafe {
        let worker = current();
        worker.failure = Some(failure);
        fiber::resume(worker.home)
    }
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
    // SAFETY: the caller's promise. Each borrow ends before the switch that follows it.
    unsafe {
        let worker = current();
        let thread = worker.suspend(request);
        match worker.team.next() {
            Step::Resume(next) if next == thread => {}
            Step::Resume(next) => {
                let to = worker.enter(next);
                fiber::switch(&raw mut worker.fibers[usize::from(thread)].suspended, to);
            }
            Step::Start => {
                let top = worker.take_stack().unwrap_or_else(|it| fail(Failure::NoStack(it)));
                let from = &raw mut worker.fibers[usize::from(thread)].suspended;
                fiber::start(from, top, run_threads);
            }
            Step::Done | Step::Deadlock => fail(Failure::Deadlock),
        }
        let worker = current();
        match request {
            Request::Poll => worker.registers.patience = worker.team.patience(),
            Request::Turn => worker.registers.iterations = worker.team.patience(),
            Request::Barrier(_) | Request::Warp(_) => {}
        }
        worker.team.result(thread)
    }
}

impl Worker {
    pub(super) fn job(&self) -> &Arc<Job> {
        self.job.as_ref().expect("a worker runs only while it has a job")
    }

    fn prepare(&mut self, job: &Arc<Job>, core: usize, address: usize) -> io::Result<()> {
        let (kernel, grid) = (&job.kernel, job.grid);
        let (manifest, dynamic) = (&kernel.library.manifest, job.dynamic_shared_bytes);
        let bytes = manifest.shared.dynamic_offset as usize + dynamic as usize;
        let shared = match self.shared.take().filter(|it| it.window.bytes >= bytes) {
            Some(shared) => shared,
            None => Guarded::new(bytes)?,
        };
        let dimensions = (1..3).rfind(|&it| grid.teams[it] > 1 || grid.threads[it] > 1);
        let dimensions = dimensions.map_or(1, |last| last as u16 + 1);
        let [x, y, z] = grid.threads.map(|extent| extent as u16);
        self.registers = Registers {
            this: address,
            shared: self.shared.insert(shared).window,
            teams: grid.teams,
            threads: grid.threads,
            dynamic_shared_bytes: dynamic,
            static_shared_bytes: kernel.about.shared_bytes as u32,
            core: (core % kernel.machine.settings.cores) as u32,
            cores: kernel.machine.settings.cores as u32,
            arguments: job.arguments() as usize,
            dispatch_packet: DispatchPacket {
                dimensions,
                team_size: [x, y, z, 0],
                grid_size: [0, 1, 2].map(|it| grid.teams[it].wrapping_mul(grid.threads[it])),
                shared_bytes: kernel.about.shared_bytes as u32 + dynamic,
                ..DispatchPacket::default()
            },
            implicit_arguments: ImplicitArguments {
                teams: grid.teams,
                team_size: [x, y, z],
                dimensions,
                dynamic_shared_bytes: dynamic,
                ..ImplicitArguments::default()
            },
            ..Registers::default()
        };
        self.team.configure(grid.threads, manifest.card.warp_size);
        self.fibers.resize(MAX_THREADS as usize, Fiber::default());
        self.stacks.reset(kernel.machine.stack_bytes);
        self.tracks_position = kernel.about.tracks_position;
        self.turns = 0..0;
        self.job = Some(Arc::clone(job));
        Ok(())
    }

    /// As [`Worker::begin_team`], once a team has ended.
    fn end_team(&mut self) -> bool {
        self.job().monitors.iter().for_each(|monitor| monitor.on_team_end(Core(self)));
        self.begin_team()
    }

    /// Moves on to another team, if there is one.
    fn begin_team(&mut self) -> bool {
        if self.turns.is_empty() {
            self.turns = self.job().claim().unwrap_or_default();
        }
        let Some(turn) = self.turns.next().filter(|_| !self.job().has_failed()) else {
            return false;
        };
        let team = self.job().team(turn);
        let [width, height, depth] = self.registers.teams.map(u64::from);
        self.registers.team = if height * depth == 1 {
            [team as u32, 0, 0]
        } else {
            [team % width, team / width % height, team / width / height].map(|it| it as u32)
        };
        self.team_index = team;
        let seed = self.job().kernel.machine.settings.seed;
        self.team.begin(seed.map(|seed| seed ^ (team + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        true
    }

    /// Makes a free stack the current one, and returns its top.
    fn take_stack(&mut self) -> io::Result<usize> {
        self.stack = self.stacks.take()?;
        self.registers.stack = self.stacks.get(self.stack).window;
        Ok(self.stacks.top(self.stack))
    }

    /// Makes a suspended thread the current one.
    #[inline]
    fn enter(&mut self, thread: u16) -> Suspended {
        let fiber = &self.fibers[usize::from(thread)];
        (self.stack, self.registers.thread) = (fiber.stack, fiber.thread);
        self.registers.stack = self.stacks.get(fiber.stack).window;
        (self.fresh, self.registers.last_thread) = (false, 0);
        fiber.suspended
    }

    #[inline]
    fn end_thread(&mut self) -> Step {
        let thread = self.registers.thread.index;
        if self.fresh {
            if self.team.ended_without_waiting(thread) {
                return Step::Done;
            }
            self.team.reach(thread);
        }
        self.job.iter().for_each(|job| self.stall.end(job));
        self.team.exit(thread);
        self.team.next()
    }

    /// Tells the team what the running thread waits for, and returns that thread's index.
    ///
    /// # Safety
    /// As for [`wait`].
    #[inline(always)]
    unsafe fn suspend(&mut self, request: Request) -> u16 {
        let thread = self.registers.thread.index;
        let fiber = &mut self.fibers[usize::from(thread)];
        fiber.frame = self.registers.frame;
        if self.fresh {
            (fiber.thread, fiber.stack) = (self.registers.thread, self.stack);
            (self.fresh, self.registers.last_thread) = (false, 0);
            self.team.reach(thread);
        }
        let may_converge = matches!(
            request,
            Request::Poll | Request::Turn | Request::Warp(Exchange { mask: 0, .. })
        );
        if may_converge && self.tracks_position {
            // Deep recursion makes a path long. An empty one counts as earliest, so lanes that come
            // to converge later wait until this one has polled again.
            let is_needed = matches!(request, Request::Warp(_)) || self.team.is_converging(thread);
            let path = self.team.path(thread);
            path.clear();
            let innermost = if is_needed { self.registers.position } else { 0 };
            let mut step = innermost as *const Position;
            // SAFETY: compiled code has just set the position; its steps lie in live frames.
            while let Some(Position { outer, key }) = unsafe { step.as_ref() } {
                path.push(*key);
                step = *outer;
            }
            path.reverse();
        }
        if matches!(request, Request::Barrier(_) | Request::Warp(_)) {
            self.stall.note_meeting();
        }
        match request {
            Request::Barrier(arrival) => self.team.arrive(thread, arrival),
            Request::Warp(exchange) => self.team.exchange(thread, exchange),
            Request::Poll | Request::Turn => {
                let Some(job) = self.job.as_ref().filter(|job| !job.has_failed()) else {
                    // SAFETY: the caller runs on a fiber.
                    unsafe { fail(Failure::Cancelled) }
                };
                let is_turn = matches!(request, Request::Turn);
                self.team.poll(thread, is_turn || self.stall.note_poll(job, &mut self.turns));
            }
        }
        thread
    }
}
