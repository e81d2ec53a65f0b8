//! How a kernel can end abnormally, and the words for it.

use std::ffi::c_int;
use std::io;

use ferry_plugin::{DeviceAddr, Error, Fault};

use super::job::Job;
use super::source::{Frame, Symbols, callers, stack_word};
use super::worker::Worker;

/// Frames that a report shows of one thread.
const SHOWN_FRAMES: usize = 12;
/// Groups of threads that a report shows of one deadlock.
const SHOWN_GROUPS: usize = 8;
/// Words that are searched for the image's call of the C library or a service.
const SEARCHED_WORDS: usize = 4096;

#[derive(Debug)]
pub enum Failure {
    /// The kernel asked a service to end it, or misused one. The text follows the kernel's name.
    Raised(String),
    Crash(Crash),
    Deadlock,
    NoStack(io::Error),
    /// Another team failed.
    Cancelled,
}

/// What a signal handler saw.
#[derive(Clone, Copy, Debug)]
pub struct Crash {
    pub signal: c_int,
    /// Absent where the processor does not tell.
    pub address: Option<usize>,
    pub is_write: bool,
    pub instruction: usize,
    pub stack: usize,
    pub frame: usize,
}

/// The worker's stacks are as the failure left them.
pub(super) fn describe(failure: Failure, worker: &Worker, job: &Job) -> Error {
    let symbols = Symbols::of(&job.kernel.library);
    let mut fault = Fault {
        team: Some(worker.team_index),
        thread: Some(worker.registers.thread.index.into()),
        ..Fault::default()
    };
    match failure {
        Failure::Raised(what) => {
            fault.what = what;
            // SAFETY: the worker keeps its stacks mapped.
            let calls = unsafe { callers(worker.registers.stack, worker.registers.frame) };
            fault.details = backtrace(&symbols.frames(&calls));
        }
        Failure::Crash(crash) => {
            fault.details = backtrace(&symbols.frames(&crash_site(crash, worker, job)));
            explain_crash(crash, worker, job, &mut fault);
        }
        Failure::Deadlock => explain_deadlock(worker, &symbols, &mut fault),
        Failure::NoStack(cause) => {
            return Error::Driver(format!(
                "cannot make a stack of {} bytes for each thread: {cause}\n\
                 help: lower LIBOMPTARGET_STACK_SIZE or FERRY_VGPU_CORES, or use smaller teams",
                job.kernel.machine.stack_bytes
            ));
        }
        Failure::Cancelled => "was cancelled".clone_into(&mut fault.what),
    }
    if !symbols.has_lines() {
        fault.details.push("help: build with -g to see source lines".to_owned());
    }
    Error::Fault(Box::new(fault))
}

fn backtrace(frames: &[Frame]) -> Vec<String> {
    let line = |frame: &Frame| match &frame.location {
        Some(location) => format!("    in {} at {location}", frame.function),
        None => format!("    in {}", frame.function),
    };
    let mut lines: Vec<_> = frames.iter().map(line).collect();
    lines.dedup();
    if lines.len() > SHOWN_FRAMES {
        lines.truncate(SHOWN_FRAMES);
        lines.push("    ...".to_owned());
    }
    lines
}

fn crash_site(crash: Crash, worker: &Worker, job: &Job) -> Vec<usize> {
    let (code, stack) = (&job.kernel.library.code, worker.registers.stack);
    // SAFETY: the worker keeps its stacks mapped.
    let word =
        |index: usize| unsafe { stack_word(stack, crash.stack + index * size_of::<usize>()) };
    if code.contains(&crash.instruction) {
        // SAFETY: as above.
        return [vec![crash.instruction], unsafe { callers(stack, crash.frame) }].concat();
    }
    // Foreign code keeps no frame pointers, but the first of our addresses above it is its caller.
    let found =
        (0..SEARCHED_WORDS).find_map(|it| Some((it, word(it).filter(|it| code.contains(it))?)));
    let Some((index, caller)) = found else { return Vec::new() };
    let slot = crash.stack + index * size_of::<usize>();
    let frame =
        [crash.frame, worker.registers.frame].into_iter().filter(|&frame| frame > slot).min();
    // SAFETY: as above.
    [vec![caller - 1], unsafe { callers(stack, frame.unwrap_or(0)) }].concat()
}

fn explain_crash(crash: Crash, worker: &Worker, job: &Job, fault: &mut Fault) {
    let verb = if crash.is_write { "wrote to" } else { "read from" };
    let [below_stack, _] = worker.stacks.get(worker.stack).guards();
    let shared_guards = worker.shared.iter().flat_map(|it| it.guards());
    let mut help = None;
    fault.what = match (crash.signal, crash.address) {
        (libc::SIGFPE, _) => "divided an integer by zero, or overflowed in a division".to_owned(),
        (libc::SIGILL, _) => "reached an illegal instruction".to_owned(),
        (_, None) => "used a misaligned or impossible address".to_owned(),
        (_, Some(address)) if below_stack.contains(&address) => {
            help = Some("look for endless recursion, or raise LIBOMPTARGET_STACK_SIZE");
            format!("overflowed its stack of {} bytes", job.kernel.machine.stack_bytes)
        }
        (_, Some(address)) => {
            fault.address = Some(DeviceAddr(address as u64));
            if address == crash.instruction {
                "called an invalid function pointer".to_owned()
            } else if shared_guards.into_iter().any(|guard| guard.contains(&address)) {
                format!("{verb} memory outside its team's shared memory")
            } else {
                if address < 4096 {
                    help = Some("the pointer is null; was its data mapped?");
                }
                format!("{verb} invalid memory")
            }
        }
    };
    fault.details.extend(help.map(|help| format!("help: {help}")));
}

fn explain_deadlock(worker: &Worker, symbols: &Symbols<'_>, fault: &mut Fault) {
    let mut groups: Vec<(_, Vec<u16>)> = Vec::new();
    for (thread, reason) in worker.team.waiters() {
        let fiber = worker.fibers[usize::from(thread)];
        // SAFETY: the worker keeps its stacks mapped.
        let place =
            (reason, unsafe { callers(worker.stacks.get(fiber.stack).window, fiber.frame) });
        match groups.iter_mut().find(|(other, _)| *other == place) {
            Some((_, threads)) => threads.push(thread),
            None => groups.push((place, vec![thread])),
        }
    }
    "waits at a barrier that can never complete".clone_into(&mut fault.what);
    fault.thread = groups.first().map(|(_, threads)| threads[0].into());
    for ((reason, calls), threads) in groups.iter().take(SHOWN_GROUPS) {
        let subject = match threads[..] {
            [thread] => format!("thread {thread} waits"),
            _ => format!("threads {} wait", ranges(threads)),
        };
        fault.details.push(format!("  {subject} {reason}"));
        fault.details.extend(backtrace(&symbols.frames(calls)));
    }
    if let Some(more @ 1..) = groups.len().checked_sub(SHOWN_GROUPS) {
        fault.details.push(format!("  and {more} more groups of threads wait elsewhere"));
    }
    let help = "help: every thread that a barrier or a mask names must reach it, or have ended";
    fault.details.push(help.to_owned());
}

/// Ascending numbers, as `0-3, 8`.
fn ranges(numbers: &[u16]) -> String {
    let range = |run: &[u16]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    numbers.chunk_by(|one, next| one + 1 == *next).map(range).collect::<Vec<_>>().join(", ")
}
