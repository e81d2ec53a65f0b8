//! The books of one core's share of a launch: which team it runs, and the fibers of that team.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::barrier::Arrival;
use super::job::Job;
use super::stall::Stall;
use super::team::{Step, Team};
use super::warp::Exchange;
use crate::card::MAX_THREADS;
use crate::events::{Event, Meeting};
use crate::processor::fiber::Suspended;
use crate::processor::{Core, Guarded, Processor, Stacks};
use crate::registers::{Position, Registers, SERVICE_STACK_BYTES, ThreadId};
use crate::stops::Contexts;

/// Why a thread gives way.
#[derive(Clone, Copy)]
pub enum Request {
    Barrier(Arrival),
    /// An arrival, with this weight, at a barrier that the device runtime counts itself.
    Counted(u32),
    /// A warp operation among the lanes of this mask.
    Masked(Exchange, u64),
    /// A warp operation among whichever lanes are active.
    Converge(Exchange),
    /// It may be waiting for another thread to change memory.
    Poll,
    /// It has run for a while.
    Turn,
}

/// A thread that has waited, and so has a stack of its own.
#[derive(Clone, Copy, Default)]
pub struct Fiber {
    pub suspended: Suspended,
    thread: ThreadId,
    frame: usize,
    stack: u16,
    /// Spares each switch a look at the stacks, which are all of one size.
    stack_start: usize,
    /// What is left of its polls and iterations. Were threads to share those counts, some would get
    /// shorter turns, and lanes that spin on a lock would drift ever further apart.
    counts: [i32; 2],
}

/// Its address is its processor's.
#[derive(Default)]
#[repr(C)]
pub struct Worker {
    pub processor: Processor,
    pub team: Team,
    pub fibers: Vec<Fiber>,
    /// The [`Registers::meeting_site`] at which each fiber waits, if there are subscribers.
    sites: Vec<u32>,
    job: Option<Arc<Job>>,
    turns: Range<u64>,
    /// Whether the running fiber has not waited yet, and so may be looping over threads.
    fresh: bool,
    tracks_position: bool,
    pub stall: Stall,
    /// The calls that lead to each place of a split kernel, as far as anything may ask.
    pub places: FxHashMap<u16, Vec<usize>>,
    /// The stack for split kernels while fibers are in use, and the reverse.
    idle_stacks: Stacks,
    is_split: bool,
}

impl Worker {
    #[inline]
    pub fn job(&self) -> &Arc<Job> {
        self.job.as_ref().expect("a worker runs only while it has a job")
    }

    /// Makes it the core numbered `core` of `job`. Compiled code will reach it at `address`.
    pub fn prepare(&mut self, job: &Arc<Job>, core: usize, address: usize) -> io::Result<()> {
        let (processor, kernel) = (&mut self.processor, &job.kernel);
        let (manifest, dynamic) = (&kernel.library.manifest, job.dynamic_shared_bytes);
        let bytes = manifest.shared.dynamic_offset as usize + dynamic as usize;
        let shared = match processor.shared.take().filter(|it| it.window.bytes >= bytes) {
            Some(shared) => shared,
            None => Guarded::new(bytes)?,
        };
        processor.registers = Registers {
            this: address,
            shared: processor.shared.insert(shared).window,
            core: (core % kernel.machine.settings.cores) as u32,
            cores: kernel.machine.settings.cores as u32,
            arguments: job.arguments() as usize,
            ..Registers::default()
        };
        processor.registers.describe_launch(job.grid, kernel.about.shared_bytes as u32, dynamic);
        if std::mem::replace(&mut self.is_split, kernel.about.context_bytes.is_some())
            != self.is_split
        {
            std::mem::swap(&mut processor.stacks, &mut self.idle_stacks);
        }
        // The contexts lie on the stack, as kernels can tell local memory by its address.
        let contexts = kernel.about.context_bytes.map_or(0, |it| it.next_multiple_of(16 << 20));
        processor.stacks.reset(kernel.machine.stack_bytes() + SERVICE_STACK_BYTES + contexts);
        self.places.clear();
        processor.library = Some(Arc::clone(&kernel.library));
        processor.argument_bytes = kernel.about.argument_bytes;
        self.team.configure(job.grid.threads, manifest.card.warp_size);
        self.fibers.resize(MAX_THREADS as usize, Fiber::default());
        self.sites.resize(MAX_THREADS as usize, 0);
        self.team.meetings = kernel.subscription.has_meetings().then(Vec::new);
        self.tracks_position = kernel.about.tracks_position;
        self.turns = 0..0;
        self.job = Some(Arc::clone(job));
        Ok(())
    }

    /// Lets go of its job.
    pub fn retire(&mut self) {
        self.job.take().inspect(|job| self.stall.end(job));
        self.processor.library = None;
    }

    /// As [`Worker::begin_team`], once a team has ended.
    pub fn end_team(&mut self) -> bool {
        Core(&self.processor).tell_all(&Event::TeamEnd);
        let has_more = self.begin_team();
        if has_more {
            Core(&self.processor).tell_all(&Event::TeamBegin);
        }
        has_more
    }

    /// Tells subscribers of the barriers and warp operations that the team has noted.
    #[inline(always)]
    pub fn tell_meetings(&mut self) {
        if self.team.meetings.as_ref().is_some_and(|it| !it.is_empty()) {
            self.drain_meetings();
        }
    }

    /// Those of a split kernel, while no compiled code runs.
    fn contexts(&self) -> Option<&Contexts> {
        // SAFETY: the register is null unless they lie on this worker's stack, which it keeps.
        unsafe { (self.processor.registers.contexts as *const Contexts).as_ref() }
    }

    /// An address within each call that has led `thread` to where it waits, innermost first.
    pub fn callers(&self, thread: u16) -> Vec<usize> {
        match self.contexts() {
            // One that has arrived at a barrier without waiting may be anywhere by now.
            Some(contexts) => {
                let place = contexts.stops[usize::from(thread)].place;
                self.places.get(&place).cloned().unwrap_or_default()
            }
            None => {
                let Fiber { stack, frame, .. } = self.fibers[usize::from(thread)];
                self.processor.stacks.get(stack).callers(frame)
            }
        }
    }

    #[inline(never)]
    fn drain_meetings(&mut self) {
        let core = Core(&self.processor);
        let sites = self.contexts().map_or(&self.sites[..], |it| &it.sites);
        let backtrace = &|thread: u32| core.backtrace_of(&self.callers(thread as u16));
        for group in self.team.meetings.iter().flatten() {
            let meeting = Meeting { group, warp_size: core.warp_size(), sites, backtrace };
            core.tell_all(&if group.is_barrier {
                Event::Barrier(meeting)
            } else {
                Event::Warp(meeting)
            });
        }
        self.team.meetings.iter_mut().for_each(Vec::clear);
    }

    /// Moves on to another team, if there is one.
    pub fn begin_team(&mut self) -> bool {
        if self.turns.is_empty() {
            self.turns = self.job().claim().unwrap_or_default();
        }
        let Some(turn) = self.turns.next().filter(|_| !self.job().has_failed()) else {
            return false;
        };
        let (team, seed) = (self.job().team(turn), self.job().kernel.machine.settings.seed);
        let registers = &mut self.processor.registers;
        let [width, height, depth] = registers.teams.map(u64::from);
        registers.team = if height * depth == 1 {
            [team as u32, 0, 0]
        } else {
            [team % width, team / width % height, team / width / height].map(|it| it as u32)
        };
        self.processor.team = team;
        self.team.begin(seed.map(|seed| seed ^ (team + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        true
    }

    /// Lets the entry point loop over the threads that have not started.
    #[inline]
    pub fn begin_threads(&mut self) {
        let (registers, threads) =
            (&mut self.processor.registers, self.team.unstarted().as_ptr_range());
        (registers.first_thread, registers.last_thread) =
            (threads.start as usize, threads.end as usize);
        registers.polls = self.team.first_turn_length();
        registers.iterations = registers.polls;
        self.fresh = true;
    }

    /// Makes a suspended thread the current one.
    #[inline(always)]
    pub fn enter(&mut self, thread: u16) -> Suspended {
        let (fiber, processor) = (&self.fibers[usize::from(thread)], &mut self.processor);
        (processor.stack, processor.registers.thread) = (fiber.stack, fiber.thread);
        processor.registers.stack.start = fiber.stack_start;
        [processor.registers.polls, processor.registers.iterations] = fiber.counts;
        fiber.suspended
    }

    /// Ends the running thread, and says what comes next.
    #[inline]
    pub fn end_thread(&mut self) -> Step {
        let thread = self.processor.registers.thread.index;
        if self.fresh {
            if self.team.ended_without_waiting(thread) {
                return Step::Done;
            }
            self.leave_loop(thread);
        }
        self.end_stall();
        self.team.exit(thread);
        self.tell_meetings();
        self.team.next()
    }

    /// Some thread has ended.
    #[inline]
    pub fn end_stall(&mut self) {
        self.job.iter().for_each(|job| self.stall.end(job));
    }

    /// The entry point's loop has got as far as `thread`, and goes no further.
    fn leave_loop(&mut self, thread: u16) {
        (self.fresh, self.processor.registers.last_thread) = (false, 0);
        self.team.reach(thread);
    }

    /// The running thread keeps its stack.
    #[cold]
    fn become_fiber(&mut self, thread: u16) {
        let (fiber, processor) = (&mut self.fibers[usize::from(thread)], &self.processor);
        (fiber.thread, fiber.stack) = (processor.registers.thread, processor.stack);
        fiber.stack_start = processor.registers.stack.start;
        self.leave_loop(thread);
    }

    /// Tells the team what the running thread waits for, and returns that thread's index.
    ///
    /// # Safety
    /// Compiled code has just made the request, and so has set its position if it keeps one.
    #[inline(always)]
    pub unsafe fn suspend(&mut self, request: Request) -> u16 {
        let Registers { thread: ThreadId { index: thread, .. }, frame, position, .. } =
            self.processor.registers;
        self.renew_turn(request);
        let (fiber, registers) = (&mut self.fibers[usize::from(thread)], &self.processor.registers);
        (fiber.frame, fiber.counts) = (frame, [registers.polls, registers.iterations]);
        if self.fresh {
            self.become_fiber(thread);
        }
        let position = if self.tracks_position { position } else { 0 };
        // SAFETY: the caller's promise. The steps lie in the frames of this thread, which is waiting.
        let path = || unsafe { Position::keys(position as *const Position) };
        if !matches!(request, Request::Poll | Request::Turn) {
            self.stall.note_meeting();
            if self.team.meetings.is_some() {
                self.sites[usize::from(thread)] =
                    std::mem::take(&mut self.processor.registers.meeting_site);
            }
        }
        self.enqueue(thread, request, path());
        self.tell_meetings();
        thread
    }

    /// Tells the team what `thread` waits for, at the end of `path`.
    #[inline(always)]
    pub fn enqueue(
        &mut self,
        thread: u16,
        request: Request,
        path: impl Iterator<Item = u64> + Clone,
    ) {
        match request {
            Request::Barrier(arrival) => self.team.arrive(thread, arrival),
            Request::Counted(weight) => self.team.arrive_counted(thread, weight),
            Request::Masked(exchange, mask) => self.team.exchange_masked(thread, exchange, mask),
            Request::Converge(exchange) => self.team.exchange_active(thread, exchange, path),
            Request::Turn => self.team.poll(thread, true, path),
            Request::Poll => {
                let note = |job| self.stall.note_poll(job, &mut self.turns);
                let awaits_pollers = self.job.as_ref().is_none_or(note);
                self.team.poll(thread, awaits_pollers, path);
            }
        }
    }

    /// Refills the count whose end made `request`.
    #[inline(always)]
    fn renew_turn(&mut self, request: Request) {
        match request {
            Request::Poll => self.processor.registers.polls = self.team.turn_length(),
            Request::Turn => self.processor.registers.iterations = self.team.turn_length(),
            _ => {}
        }
    }
}
