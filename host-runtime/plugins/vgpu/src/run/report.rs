//! The words for a kernel's abnormal end.

use ferry_plugin::{DeviceAddr, Error, Fault};

use super::job::Job;
use super::source::{backtrace, has_lines};
use super::worker::Worker;
use crate::library::Library;
use crate::processor::{Crash, Failure, Processor};

/// Groups of threads that a report shows of one deadlock.
const SHOWN_GROUPS: usize = 8;
/// Words that are searched for the image's call of the C library or a service.
const SEARCHED_WORDS: usize = 4096;

/// The worker's stacks are as the failure left them.
pub(super) fn describe(failure: Failure, worker: &Worker, job: &Job) -> Error {
    let (processor, library) = (&worker.processor, &*job.kernel.library);
    let mut fault = Fault {
        team: Some(processor.team),
        thread: Some(processor.registers.thread.index.into()),
        ..Fault::default()
    };
    match failure {
        Failure::Raised(what) => {
            fault.what = what;
            let calls = processor.stack().callers(processor.registers.frame);
            fault.details = backtrace(library, &calls);
        }
        Failure::Crash(crash) => {
            fault.details = backtrace(library, &crash_site(crash, processor, job));
            explain_crash(crash, processor, job, &mut fault);
        }
        Failure::Deadlock => explain_deadlock(worker, library, &mut fault),
        Failure::NoStack(cause) => {
            return Error::Driver(format!(
                "cannot make a stack of {} bytes for each thread: {cause}\n\
                 help: lower LIBOMPTARGET_STACK_SIZE or FERRY_VGPU_CORES, or use smaller teams",
                job.kernel.machine.stack_bytes()
            ));
        }
        Failure::Cancelled => "was cancelled".clone_into(&mut fault.what),
    }
    if !has_lines(library) {
        fault.details.push("help: build with -g to see source lines".to_owned());
    }
    Error::Fault(Box::new(fault))
}

fn crash_site(crash: Crash, processor: &Processor, job: &Job) -> Vec<usize> {
    let (code, stack) = (&job.kernel.library.code, processor.stack());
    let word = |index: usize| stack.word(crash.stack + index * size_of::<usize>());
    if code.contains(&crash.instruction) {
        return [vec![crash.instruction], stack.callers(crash.frame)].concat();
    }
    // Foreign code keeps no frame pointers, but the first of our addresses above it is its caller.
    let found =
        (0..SEARCHED_WORDS).find_map(|it| Some((it, word(it).filter(|it| code.contains(it))?)));
    let Some((index, caller)) = found else { return Vec::new() };
    let slot = crash.stack + index * size_of::<usize>();
    let frame =
        [crash.frame, processor.registers.frame].into_iter().filter(|&frame| frame > slot).min();
    [vec![caller - 1], stack.callers(frame.unwrap_or(0))].concat()
}

fn explain_crash(crash: Crash, processor: &Processor, job: &Job, fault: &mut Fault) {
    let verb = if crash.is_write { "wrote to" } else { "read from" };
    let [below_stack, _] = processor.stack().guards();
    let shared_guards = processor.shared.iter().flat_map(|it| it.guards());
    let mut help = None;
    fault.what = match (crash.signal, crash.address) {
        (libc::SIGFPE, _) => "divided an integer by zero, or overflowed in a division".to_owned(),
        (libc::SIGILL, _) => "reached an illegal instruction".to_owned(),
        (_, None) => "used a misaligned or impossible address".to_owned(),
        (_, Some(address)) if below_stack.contains(&address) => {
            help = Some("look for endless recursion, or raise LIBOMPTARGET_STACK_SIZE");
            format!("overflowed its stack of {} bytes", job.kernel.machine.stack_bytes())
        }
        (_, Some(address)) => {
            fault.address = Some(DeviceAddr(address as u64));
            if address == crash.instruction {
                "called an invalid function pointer".to_owned()
            } else if shared_guards.into_iter().any(|guard| guard.contains(&address)) {
                format!("{verb} memory outside its team's shared memory")
            } else {
                if address < 4096 {
                    help = Some("the pointer is null; was its data mapped or allocated?");
                }
                format!("{verb} invalid memory")
            }
        }
    };
    fault.details.extend(help.map(|help| format!("help: {help}")));
}

fn explain_deadlock(worker: &Worker, library: &Library, fault: &mut Fault) {
    let mut groups: Vec<(_, Vec<u16>)> = Vec::new();
    for (thread, reason) in worker.team.waiters() {
        let place = (reason, worker.callers(thread));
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
        fault.details.extend(backtrace(library, calls));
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
