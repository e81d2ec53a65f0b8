//! How failures reach the user.

use std::ffi::c_int;
use std::fmt::Display;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;
use std::{process, ptr, thread};

use ferry_runtime::mapping::{Clause, MapError, SourceLocation, Use};
use ferry_runtime::{Error, Result, Runtime, plugin};
use ferry_settings::stderr;

use crate::gate;

pub const SUCCESS: c_int = 0;
pub const FAILURE: c_int = -1;

/// The thread that is ending the process, by `exit` or a fatal error.
static ENDING_THREAD: AtomicI32 = AtomicI32::new(0);

/// Notes that this thread is ending the process, and tells whether no other was first.
pub fn claim_ending() -> bool {
    // SAFETY: `gettid` only answers.
    let own = unsafe { libc::gettid() };
    let earlier = ENDING_THREAD.compare_exchange(0, own, Ordering::AcqRel, Ordering::Acquire);
    earlier.is_ok() || earlier == Err(own)
}

/// Whether some other thread is ending the process.
#[inline]
pub fn another_is_ending() -> bool {
    ENDING_THREAD.load(Ordering::Acquire) != 0 && !claim_ending()
}

/// Ends the program because the directive at `location` failed.
#[cold]
pub fn directive_failed(location: &SourceLocation, error: &Error) -> ! {
    let mut text = match error {
        Error::Map(error) => llvm_messages(error),
        _ => String::new(),
    };
    text += &error_lines(error);
    if location.is_known() {
        text += &format!("{}: ", location.brief());
    }
    end(
        text + "omptarget fatal error 1: failure of target construct while offloading is mandatory\n"
    )
}

/// As [`directive_failed`], for a `nowait` directive. One whose driver has shut down because the
/// program is exiting is dropped instead, since libomp still waits for its thread.
#[cold]
pub fn task_failed(location: &SourceLocation, error: &Error) {
    let driver_is_gone = matches!(error, Error::Device(plugin::Error::Unavailable(_)));
    if !driver_is_gone || claim_ending() {
        directive_failed(location, error);
    }
}

/// Ends the program for a reason that is no directive's.
#[cold]
pub fn abort(reason: impl Display) -> ! {
    end(error_lines(reason))
}

fn end(text: String) -> ! {
    // Drivers shut down under the threads that outlive `main`, which is no failure of the program.
    // If the process outlasts the wait, its last thread may be waiting for this one.
    if !gate::is_broken() && !claim_ending() {
        thread::sleep(Duration::from_secs(10));
    }
    // SAFETY: null means every stream.
    unsafe { libc::fflush(ptr::null_mut()) };
    if !gate::is_broken() {
        Runtime::get().shut_down(true);
    }
    stderr::write(&text);
    process::abort()
}

fn error_lines(error: impl Display) -> String {
    error.to_string().lines().map(|line| format!("omptarget error: {line}\n")).collect()
}

/// What LLVM prints for a broken mapping rule, for the scripts that look for it.
fn llvm_messages(error: &MapError) -> String {
    let absent = |Use { host, .. }: &Use, clause| {
        let modifier = if clause == Clause::Map { "map type" } else { "motion" };
        format!(
            "omptarget message: device mapping required by 'present' {modifier} modifier does not \
             exist for host address {} ({} bytes)\n",
            host.begin,
            host.bytes()
        )
    };
    match error {
        MapError::NotPresent { wanted, clause, .. } => absent(wanted, *clause),
        MapError::Overlap { wanted, held, present_in } => {
            let extension = format!(
                "omptarget message: explicit extension not allowed: host address specified is {} \
                 ({} bytes), but device allocation maps to host at {} ({} bytes)\n",
                wanted.host.begin,
                wanted.host.bytes(),
                held.host.begin,
                held.host.bytes()
            );
            extension + &present_in.map(|clause| absent(wanted, clause)).unwrap_or_default()
        }
        _ => String::new(),
    }
}

/// Says why the API routine `name` failed, if it did. The program goes on.
#[inline]
pub fn report<T>(name: &str, outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| stderr::write(&error_lines(format_args!("{name}: {error}")))).ok()
}

/// As [`report`], for a routine that returns a status.
pub fn status(name: &str, outcome: Result<()>) -> c_int {
    report(name, outcome).map_or(FAILURE, |()| SUCCESS)
}

/// Goes through C's stream, to keep the order of the program's own output.
pub fn write_stdout(text: &str) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: `text` is readable for its length, and the C library locks its own stream.
    unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout) };
}
