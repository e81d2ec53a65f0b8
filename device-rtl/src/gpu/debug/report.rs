//! Failures and warnings. The device sends numbers, and the host has the words.

use core::ffi::c_char;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use ferry_abi::environment::DebugKind;
use ferry_abi::extension::record::{CANCELLATION, Kind, Problem};

use crate::arch;
use crate::gpu::environment::debugs;
use crate::gpu::ring::Ring;
use crate::gpu::text::c_text;
use crate::gpu::{Location, mode};

/// What went wrong, and where.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub problem: Problem,
    pub values: [u64; 2],
    pub detail: &'a [u8],
    pub file: &'a [u8],
    pub line: u32,
    pub function: &'a [u8],
}

impl<'a> Report<'a> {
    pub fn new(problem: Problem, values: [u64; 2]) -> Self {
        Self { problem, values, detail: b"", file: b"", line: 0, function: b"" }
    }

    pub fn about(problem: Problem, detail: &'a [u8]) -> Self {
        Self { detail, ..Self::new(problem, [0; 2]) }
    }

    /// Adds the place of a directive, if the program was built with line numbers.
    ///
    /// # Safety
    /// `location` is null, or comes from the compiler.
    unsafe fn at(self, location: Location) -> Self {
        // SAFETY: the compiler's locations are constants, each with a C string.
        let text = unsafe { location.as_ref().map_or(&b""[..], |ident| c_text(ident.text)) };
        let mut parts = text.split(|&byte| byte == b';').skip(1);
        let [file, function, digits] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let line = digits.iter().fold(0u32, |line, digit| line * 10 + u32::from(digit & 15));
        if line == 0 { self } else { Self { file, line, function, ..self } }
    }

    #[cold]
    fn send(&self, kind: Kind) {
        Ring::reports().send(kind, |fields| {
            let (team, thread) = (arch::block().into(), mode::label().into());
            let [first, second] = self.values;
            for number in [self.problem as u64, team, thread, first, second, self.line.into()] {
                fields.number(number);
            }
            [self.detail, self.file, self.function].into_iter().for_each(|text| fields.text(text));
        });
    }

    /// Warns, unless any thread has had this kind of problem before.
    ///
    /// # Safety
    /// `location` is null, or comes from the compiler.
    unsafe fn warn_once(self, location: Location) {
        static SENT: AtomicU32 = AtomicU32::new(0);
        let bit = 1 << self.problem as u32;
        if SENT.fetch_or(bit, Relaxed) & bit == 0 {
            // SAFETY: passed on from the caller.
            unsafe { self.at(location) }.send(Kind::Warning);
        }
    }

    /// Tells the host, and ends the kernel.
    pub fn fail(self) -> ! {
        self.send(Kind::Failure);
        arch::trap()
    }
}

/// Ends the kernel. Unlike [`Report::fail`], this puts nothing on its caller's stack.
#[cold]
pub fn fail(problem: Problem, first: u64, second: u64) -> ! {
    Report::new(problem, [first, second]).fail()
}

/// Ends the kernel for a `reason` of the program's own making.
#[cold]
pub fn stop(reason: &str) -> ! {
    Report::about(Problem::Stop, reason.as_bytes()).fail()
}

/// Ends the kernel because it has used `feature`.
#[cold]
pub fn unsupported(feature: &str) -> ! {
    Report::about(Problem::Unsupported, feature.as_bytes()).fail()
}

#[cold]
pub fn fail_assertion(expression: &[u8], file: &[u8], line: u32, function: &[u8]) -> ! {
    Report { file, line, function, ..Report::about(Problem::Assertion, expression) }.fail()
}

/// With warnings on, reports the first time that any thread has this problem.
///
/// # Safety
/// `location` is null, or comes from the compiler.
#[inline(always)]
pub unsafe fn warn(problem: Problem, location: Location, first: u64, second: u64) {
    /// Keeps the report off its caller's stack.
    #[cold]
    unsafe fn send(problem: Problem, location: Location, first: u64, second: u64) {
        // SAFETY: passed on from the caller.
        unsafe { Report::new(problem, [first, second]).warn_once(location) }
    }
    if debugs(DebugKind::COMMON_ISSUES) {
        // SAFETY: passed on from the caller.
        unsafe { send(problem, location, first, second) }
    }
}

/// Tells the host, the first time, that a request to cancel has been ignored.
///
/// # Safety
/// `location` is null, or comes from the compiler.
#[cold]
pub unsafe fn ignored_cancellation(location: Location) {
    // SAFETY: passed on from the caller.
    unsafe { Report::about(Problem::Unsupported, CANCELLATION.as_bytes()).warn_once(location) }
}

/// The `error` directive with `at(execution)`.
#[unsafe(no_mangle)]
#[cold]
unsafe extern "C" fn __kmpc_error(location: Location, severity: i32, message: *const c_char) {
    const WARNING: i32 = 1;
    trace!();
    // SAFETY: the compiler passes its location, and a C string or null.
    let report = unsafe { Report::about(Problem::ErrorDirective, c_text(message)).at(location) };
    if severity == WARNING { report.send(Kind::Warning) } else { report.fail() }
}
