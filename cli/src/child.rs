//! Runs another program in our place: it gets our signals, and we end as it ended.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{self, Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};
use std::{mem, ptr};

use anyhow::Result;
use libc::{c_int, c_void};

/// The signals that people and batch systems send to stop or poke a job.
const FORWARDED: [c_int; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

/// The process that [`run`] is waiting for.
static CHILD: AtomicI32 = AtomicI32::new(0);

/// A program that could not be started.
#[derive(Debug, thiserror::Error)]
#[error("cannot start `{}`: {cause}{}", program.display(), self.help())]
pub struct CannotStart {
    program: PathBuf,
    cause: io::Error,
}

impl CannotStart {
    pub fn new(command: &Command, cause: io::Error) -> Self {
        Self { program: command.get_program().into(), cause }
    }

    /// What a shell would give.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(if self.cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
    }

    fn help(&self) -> String {
        if self.program.components().count() == 1 && self.program.is_file() {
            format!("\nhelp: to run it from this folder, write `./{}`", self.program.display())
        } else {
            String::new()
        }
    }
}

/// Starts a child that is killed when the calling thread ends, even by a signal that it cannot catch.
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    let parent = process::id().cast_signed();
    // SAFETY: between `fork` and `exec` this makes only calls that are async-signal-safe.
    unsafe {
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            if libc::getppid() != parent {
                libc::raise(libc::SIGKILL);
            }
            Ok(())
        })
    };
    command.spawn()
}

/// Runs `command` to its end. Signals meant for it do not stop us, so we can clean up or report.
pub fn run(command: &mut Command) -> Result<ExitStatus> {
    Ok(run_with_id(command)?.1)
}

/// The same, and returns its process id too.
pub fn run_with_id(command: &mut Command) -> Result<(u32, ExitStatus)> {
    let mut child = spawn(command).map_err(|cause| CannotStart::new(command, cause))?;
    CHILD.store(child.id().cast_signed(), Ordering::SeqCst);
    // SAFETY: all zeros is a valid `sigaction`, with an empty mask.
    let mut forwarding: libc::sigaction = unsafe { mem::zeroed() };
    forwarding.sa_sigaction = forward as *const () as usize;
    forwarding.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
    let previous = FORWARDED.map(|signal| {
        let mut previous = forwarding;
        // SAFETY: both structures are valid, and `forward` is async-signal-safe.
        unsafe { libc::sigaction(signal, &forwarding, &mut previous) };
        (signal, previous)
    });
    let status = child.wait();
    for (signal, action) in previous {
        // SAFETY: `action` is what the kernel gave us for this signal.
        unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
    }
    Ok((child.id(), status?))
}

extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t` to a handler installed with `SA_SIGINFO`.
    let from_terminal = unsafe { (*info).si_code } == libc::SI_KERNEL;
    // The terminal signals the whole process group, so the child has that one already.
    if !from_terminal {
        // SAFETY: `kill` has no preconditions, and is async-signal-safe.
        unsafe { libc::kill(CHILD.load(Ordering::SeqCst), signal) };
    }
}

/// The exit code that passes `status` on. If that is death by a signal, this dies of it too.
pub fn pass_on(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // Our core dump would replace the child's.
    let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `no_core` is valid, and nothing relies on a handler once the child has ended.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &no_core);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}

/// Makes `ferry ... | head` end as other commands do, instead of panicking in `println!`.
pub fn end_quietly_on_broken_pipe() {
    // SAFETY: this restores the default action, which runs none of our code.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}
