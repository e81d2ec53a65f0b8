//! How failures reach the user.

use std::ffi::c_int;
use std::fmt::Display;
use std::time::Duration;
use std::{process, ptr, thread};

use ferry_runtime::mapping::{Clause, MapError, SourceLocation, Use};
use ferry_runtime::{Error, Result, Runtime, plugin};
use ferry_settings::stderr;

use crate::{ending, fork};

pub const SUCCESS: c_int = 0;
pub const FAILURE: c_int = -1;

/// Ends the program because the directive at `location` failed.
#[cold]
pub fn directive_failed(location: &'static SourceLocation, error: &Error) -> ! {
    tell_tools(location, error);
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
pub fn task_failed(location: &'static SourceLocation, error: &Error) {
    let driver_is_gone = matches!(error, Error::Device(plugin::Error::Unavailable(_)));
    if !driver_is_gone || ending::claim() {
        directive_failed(location, error);
    }
}

/// Ends the program for a reason that is no directive's.
#[cold]
pub fn abort(reason: impl Display) -> ! {
    end(error_lines(reason))
}

/// What fails under a thread that outlives `main` is no failure of the program.
fn tell_tools(location: &'static SourceLocation, error: &Error) {
    if !fork::is_broken() && !ending::is_claimed_by_another() {
        Runtime::get().report_failure(location, error);
    }
}

fn end(text: String) -> ! {
    // Drivers shut down under the threads that outlive `main`, which is no failure of the program.
    // If the process outlasts the wait, its last thread may be waiting for this one.
    if !fork::is_broken() && !ending::claim() {
        thread::sleep(Duration::from_secs(10));
    }
    // SAFETY: null means every stream.
    unsafe { libc::fflush(ptr::null_mut()) };
    if !fork::is_broken() {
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

/// Says why the API routine `name` failed, if it did. The program goes on, unless device code has
/// failed, as a constructor can in the routine that first needs its image.
#[inline]
pub fn report<T>(name: &str, outcome: Result<T>) -> Option<T> {
    let tell = |error: &Error| match error {
        Error::Kernel(_) => {
            tell_tools(SourceLocation::UNKNOWN, error);
            abort(format_args!("{name}: {error}"))
        }
        _ => stderr::write(&error_lines(format_args!("{name}: {error}"))),
    };
    outcome.inspect_err(tell).ok()
}

/// As [`report`], for a routine that returns a status.
pub fn status(name: &str, outcome: Result<()>) -> c_int {
    report(name, outcome).map_or(FAILURE, |()| SUCCESS)
}
