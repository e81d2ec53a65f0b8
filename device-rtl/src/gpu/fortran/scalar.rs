//! Arithmetic and character operations that flang leaves to its runtime, and `STOP`.

use core::cmp::Ordering;
use core::slice;

use ferry_abi::extension::record::Problem;

use super::File;
use crate::gpu::debug::report::{self, Report};
use crate::gpu::text::c_text;
use crate::portable::real::{divide, modulo, power, remainder};

/// `bytes` characters at `start`, which compiled code vouches for.
pub fn characters<'a>(start: *const u8, bytes: usize) -> &'a [u8] {
    // SAFETY: only entry points call this, with a pair of their arguments.
    if bytes == 0 { b"" } else { unsafe { slice::from_raw_parts(start, bytes) } }
}

/// The shorter is padded with blanks.
fn compare(left: &[u8], right: &[u8]) -> i32 {
    let at = |text: &[u8], index| text.get(index).copied().unwrap_or(b' ');
    let mut orders =
        (0..left.len().max(right.len())).map(|index| at(left, index).cmp(&at(right, index)));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal) as i32
}

fn stop_with_text(text: &[u8], is_error: bool) -> ! {
    Report { detail: text, ..Report::new(Problem::FortranStop, [is_error.into(), 0]) }.fail()
}

fn fail_at(message: *const u8, file: File, line: u32) -> ! {
    // SAFETY: the compiler passes two C strings.
    let (detail, file) = unsafe { (c_text(message.cast()), c_text(file.cast())) };
    Report { file, line, ..Report::about(Problem::Stop, detail) }.fail()
}

fortran! {
    fn ModReal4(a: f32, p: f32, _: File, _: i32) -> f32 = remainder(a.into(), p.into()) as f32;
    fn ModReal8(a: f64, p: f64, _: File, _: i32) -> f64 = remainder(a, p);
    fn ModuloReal4(a: f32, p: f32, _: File, _: i32) -> f32 = modulo(a.into(), p.into()) as f32;
    fn ModuloReal8(a: f64, p: f64, _: File, _: i32) -> f64 = modulo(a, p);
    fn FPow4i(base: f32, exponent: i32) -> f32 = power(base.into(), exponent.into()) as f32;
    fn FPow8i(base: f64, exponent: i32) -> f64 = power(base, exponent.into());
    fn FPow4k(base: f32, exponent: i64) -> f32 = power(base.into(), exponent) as f32;
    fn FPow8k(base: f64, exponent: i64) -> f64 = power(base, exponent);

    fn CharacterCompareScalar1(left: *const u8, right: *const u8, left_bytes: usize, right_bytes: usize) -> i32 =
        compare(characters(left, left_bytes), characters(right, right_bytes));

    fn StopStatement(code: i32, is_error: bool, _quiet: bool) -> ! =
        report::fail(Problem::FortranStop, is_error.into(), code as u64);
    fn StopStatementText(text: *const u8, bytes: usize, is_error: bool, _quiet: bool) -> ! =
        stop_with_text(characters(text, bytes), is_error);
    fn ReportFatalUserError(message: *const u8, file: File, line: u32) -> ! = fail_at(message, file, line);
}

/// `ABS` of a complex number, scaled so that its squares cannot overflow.
#[cfg(target_arch = "amdgpu")]
#[unsafe(no_mangle)]
extern "C" fn __ferry_magnitude(real: f64, imaginary: f64) -> f64 {
    let (a, b) = (real.abs(), imaginary.abs());
    let (large, small) = if a > b { (a, b) } else { (b, a) };
    let ratio = if large == small { 1.0 } else { small / large };
    large * core::intrinsics::sqrtf64(1.0 + ratio * ratio)
}

// Complex division, for C too. Rust's own ABI returns a pair as these callers expect it.

#[unsafe(no_mangle)]
fn __divdc3(a: f64, b: f64, c: f64, d: f64) -> (f64, f64) {
    trace!();
    divide((a, b), (c, d))
}

#[unsafe(no_mangle)]
fn __divsc3(a: f32, b: f32, c: f32, d: f32) -> (f32, f32) {
    trace!();
    let (real, imaginary) = divide((a.into(), b.into()), (c.into(), d.into()));
    (real as f32, imaginary as f32)
}
