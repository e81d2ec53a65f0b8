//! Runs the teams of a split kernel, in rounds: all threads that are ready run to their next stops, and
//! then the team hears of those. Lanes that have stopped alike are dealt with as one.

use std::mem::take;
use std::ops::Range;

use super::barrier::{Arrival, MAX_WARPS};
use super::team::Step;
use super::threads::current;
use super::warp::{self, Exchange, Operation, all_have, bits};
use super::worker::{Request, Worker};
use crate::processor::{Failure, fail, fiber};
use crate::registers::ThreadId;
use crate::stops::{Contexts, Kind, Stop};

/// One core's state. Only compiled code and these functions use the contexts, and they take turns.
struct Rounds {
    contexts: *mut Contexts,
    warp_size: usize,
    threads: *const ThreadId,
    /// By warp, the lanes that the team will have a result for.
    answered: [u64; MAX_WARPS],
    /// Whether subscribers hear of meetings.
    has_meetings: bool,
    /// Whether a thread has come to the end of a turn in this round.
    has_turned: bool,
}

/// The body of the one fiber of a split kernel.
pub unsafe extern "C" fn run_teams() -> ! {
    // SAFETY: this is a fiber, here and below. No borrow of the worker lasts while compiled code runs.
    unsafe {
        let mut rounds = Rounds {
            contexts: current().processor.registers.contexts as *mut Contexts,
            warp_size: current().job().kernel.library.manifest.card.warp_size as usize,
            threads: std::ptr::null(),
            answered: [0; MAX_WARPS],
            has_turned: false,
            has_meetings: current().team.meetings.is_some(),
        };
        rounds.run_team();
        while current().end_team() {
            rounds.run_team();
        }
        fiber::resume(current().processor.home)
    }
}

/// The service `LOCATE`.
pub unsafe extern "C" fn note_place() {
    // SAFETY: only compiled code calls a service.
    let Worker { processor, places, .. } = unsafe { current() };
    let registers = &processor.registers;
    // SAFETY: the kernel is split, and waits for this call.
    let stops = unsafe { &(*(registers.contexts as *const Contexts)).stops };
    let place = stops[usize::from(registers.thread.index)].place + 1;
    places.insert(place, processor.stack().callers(registers.frame));
}

/// The 64 elements from `first` on. The arrays of the contexts are long enough for any warp.
fn of_warp<T>(array: &mut [T], first: usize) -> &mut [T; 64] {
    array[first..].first_chunk_mut().expect("the contexts have spare rows")
}

impl Rounds {
    /// # Safety
    /// The caller runs on the fiber of a worker that has begun a team.
    unsafe fn run_team(&mut self) {
        // SAFETY: the caller's promise, here and below. Each borrow ends before compiled code runs.
        unsafe {
            let threads = current().team.start_all();
            self.threads = threads.as_ptr();
            (&mut (*self.contexts).stops)[..threads.len()].fill(Stop::START);
            let mut ready = [0; MAX_WARPS];
            while let warps @ 1.. =
                current().team.take_ready(&mut ready, take(&mut self.has_turned))
            {
                self.run_round(warps, &ready);
                bits(warps).for_each(|warp| self.settle(warp, ready[warp]));
                current().tell_meetings();
                if current().job().has_failed() {
                    fail(Failure::Cancelled);
                }
            }
            if current().team.next() == Step::Deadlock {
                current().team.waiters().into_iter().for_each(|it| self.locate(it.0.into()));
                fail(Failure::Deadlock);
            }
        }
    }

    /// Runs the `ready` lanes of `warps`, and neighbours in one call.
    ///
    /// # Safety
    /// As for [`Rounds::run_team`].
    #[inline]
    unsafe fn run_round(&mut self, warps: u64, ready: &[u64; MAX_WARPS]) {
        let mut run = 0..0;
        for warp in bits(warps) {
            let (first, mut lanes) = (warp * self.warp_size, ready[warp]);
            for thread in bits(lanes & self.answered[warp]).map(|lane| first + lane) {
                // SAFETY: the caller's promise.
                let (team, contexts) = unsafe { (&current().team, &mut *self.contexts) };
                contexts.results[thread] = match contexts.stops[thread].kind {
                    Kind::Vote => team.tally(thread as u16),
                    _ => team.result(thread as u16),
                };
            }
            self.answered[warp] &= !lanes;
            while lanes != 0 {
                let lane = lanes.trailing_zeros();
                let start = first + lane as usize;
                if start != run.end {
                    // SAFETY: the caller's promise.
                    unsafe { self.run(std::mem::replace(&mut run, start..start)) };
                }
                run.end += (lanes >> lane).trailing_ones() as usize;
                lanes &= lanes.wrapping_add(1 << lane);
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.run(run) };
    }

    /// # Safety
    /// As for [`Rounds::run_team`], and `threads` are of the team.
    #[inline]
    unsafe fn run(&self, threads: Range<usize>) {
        if threads.is_empty() {
            return;
        }
        // SAFETY: the caller's promise. Whoever launched vouches for the arguments.
        unsafe {
            let worker = current();
            let registers = &mut worker.processor.registers;
            registers.first_thread = self.threads.add(threads.start) as usize;
            registers.last_thread = self.threads.add(threads.end) as usize;
            (worker.job().kernel.entry)(worker.job().arguments());
        }
    }

    /// Makes sure that the worker has the backtrace of the place at which `thread` has stopped.
    ///
    /// # Safety
    /// As for [`Rounds::run`].
    unsafe fn locate(&self, thread: usize) {
        // SAFETY: the caller's promise. No borrow lasts while compiled code runs.
        unsafe {
            let place = &raw mut (*self.contexts).stops[thread].place;
            if !current().places.contains_key(&*place) {
                *place -= 1;
                self.run(thread..thread + 1);
                *place += 1;
            }
        }
    }

    /// Tells the team where `lanes` have stopped.
    ///
    /// # Safety
    /// They have just run.
    #[inline]
    unsafe fn settle(&mut self, warp: usize, mut lanes: u64) {
        let first = warp * self.warp_size;
        while lanes != 0 {
            // SAFETY: the caller's promise, here and below. The borrow ends before compiled code runs.
            let stops = of_warp(unsafe { &mut (*self.contexts).stops }, first);
            let leader = lanes.trailing_zeros() as usize % 64;
            let stop = stops[leader];
            let word = |lane: usize| stops[lane % 64].word();
            let group = match all_have(lanes, stop.word(), word) {
                true => lanes,
                false => warp::select(lanes, |it| word(it) == stop.word()),
            };
            lanes &= !group;
            if self.has_meetings && stop.kind.is_meeting() {
                // SAFETY: as above.
                unsafe { self.locate(first + leader) };
            }
            // SAFETY: as above.
            let (worker, contexts) = unsafe { (current(), &mut *self.contexts) };
            if !matches!(stop.kind, Kind::Turn | Kind::Poll) {
                worker.stall.note_meeting();
            }
            match stop.kind {
                Kind::Turn => {
                    self.has_turned = true;
                    worker.team.wake(warp, group);
                }
                Kind::End => {
                    worker.end_stall();
                    worker.team.exit_lanes(warp, group);
                }
                Kind::Barrier | Kind::Arrival | Kind::Vote => {
                    let voters = if stop.kind == Kind::Vote { group } else { 0 };
                    let votes =
                        bits(voters).filter(|it| contexts.values[first + it] != 0).count() as u8;
                    let passes = stop.kind == Kind::Arrival;
                    self.answered[warp] |= voters;
                    let arrival =
                        Arrival { barrier: stop.detail, threads: stop.wanted, passes, votes };
                    worker.team.arrive_lanes(warp, group, arrival);
                }
                Kind::Counted => bits(group).for_each(|lane| {
                    worker.team.arrive_counted((first + lane) as u16, stop.wanted)
                }),
                // SAFETY: the same contract.
                Kind::Poll | Kind::Masked | Kind::Converge => unsafe {
                    self.answered[warp] |= meet(worker, contexts, (warp, first), group, stop);
                },
            }
        }
    }
}

/// Deals with lanes that poll or are in a warp operation. Returns those whose result the team will have.
///
/// # Safety
/// They have just run, and have stopped at `stop`.
#[inline]
unsafe fn meet(
    worker: &mut Worker,
    contexts: &mut Contexts,
    (warp, first): (usize, usize),
    lanes: u64,
    stop: Stop,
) -> u64 {
    let Contexts { values, operands, results, loops, .. } = contexts;
    // SAFETY: compiled code has stored an operation there, or zero.
    let operation = unsafe { std::mem::transmute::<u32, Operation>(stop.detail.into()) };
    let loops = &loops[..if stop.kind == Kind::Masked { 0 } else { stop.wanted as usize }];
    let path = |lane: usize| {
        std::iter::once(u64::from(stop.place) << 32)
            .chain(loops.iter().rev().map(move |it| it[first + lane]))
    };
    let (live, leader) = (worker.team.live_lanes(warp), lanes.trailing_zeros() as usize);
    let is_complete = match stop.kind {
        Kind::Masked => u64::from(stop.wanted) & live == lanes,
        Kind::Converge => {
            let in_step = |keys: &[u64; 64]| all_have(lanes, keys[leader % 64], |it| keys[it % 64]);
            lanes == live && loops.iter().filter_map(|it| it[first..].first_chunk()).all(in_step)
        }
        _ => false,
    };
    if is_complete {
        warp::exchange(
            operation,
            lanes,
            of_warp(values, first),
            of_warp(operands, first),
            of_warp(results, first),
        );
        worker.team.end_exchange(warp, lanes);
        return 0;
    }
    for lane in bits(lanes) {
        let exchange =
            Exchange { operation, operand: operands[first + lane], value: values[first + lane] };
        let request = match stop.kind {
            Kind::Masked => Request::Masked(exchange, stop.wanted.into()),
            Kind::Converge => Request::Converge(exchange),
            _ => Request::Poll,
        };
        worker.enqueue((first + lane) as u16, request, path(lane));
    }
    if stop.kind == Kind::Poll { 0 } else { lanes }
}
