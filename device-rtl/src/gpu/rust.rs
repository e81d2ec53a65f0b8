//! What the `ferry-device` crate needs for kernels in Rust, beyond `ompx.h`.

use core::mem::ManuallyDrop;
use core::sync::atomic::AtomicU32;
use core::{slice, str};

use ferry_abi::environment::DebugKind;

use super::debug::report;
use super::debug::trace::Guard;
use super::environment::debugs;
use super::mode;

#[unsafe(no_mangle)]
extern "C" fn __ferry_start_bare() {
    mode::start_bare();
}

#[unsafe(no_mangle)]
extern "C" fn __ferry_checks() -> bool {
    debugs(DebugKind::ASSERTIONS)
}

/// # Safety
/// These are the parts of a `&str`.
unsafe fn text<'a>(start: *const u8, bytes: usize) -> &'a str {
    // SAFETY: the caller vouches for them.
    unsafe { str::from_utf8_unchecked(slice::from_raw_parts(start, bytes)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __ferry_fail(
    condition: *const u8,
    bytes: usize,
    file: *const u8,
    file_bytes: usize,
    line: u32,
) -> ! {
    // SAFETY: the caller passes two texts.
    let (condition, file) = unsafe { (text(condition, bytes), text(file, file_bytes)) };
    report::fail_assertion(condition.as_bytes(), file.as_bytes(), line, b"")
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __ferry_trace_entry(
    site: &'static AtomicU32,
    file: *const u8,
    file_bytes: usize,
    line: u32,
    path: *const u8,
    path_bytes: usize,
) {
    // SAFETY: the caller passes two texts.
    let (file, path) = unsafe { (text(file, file_bytes), text(path, path_bytes)) };
    let _exit_is_the_callers = ManuallyDrop::new(Guard::enter(site, file, line, path));
}

#[unsafe(no_mangle)]
extern "C" fn __ferry_trace_exit(site: &'static AtomicU32) {
    drop(Guard(site));
}
