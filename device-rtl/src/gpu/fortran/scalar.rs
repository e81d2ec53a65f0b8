//! Arithmetic that flang leaves to its runtime, and the ways to end a program.

use ferry_abi::extension::record::Problem;

use super::{File, characters};
use crate::gpu::debug::report::{self, Report};
use crate::gpu::text::c_text;
use crate::portable::real::{exponent, fraction, modulo, power, remainder, scale, spacing};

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

    /// GPUs keep no flags for floating-point exceptions, so there are none to raise.
    fn MapException(exceptions: u32) -> u32 = exceptions;
    fn feraiseexcept(_exceptions: u32) = ();

    fn Abort() -> ! = report::stop("a kernel called ABORT");
    fn Exit(_status: i32) -> ! = report::stop("a kernel called EXIT");
    fn StopStatement(code: i32, is_error: bool, _quiet: bool) -> ! =
        report::fail(Problem::FortranStop, is_error.into(), code as u64);
    fn StopStatementText(text: *const u8, bytes: usize, is_error: bool, _quiet: bool) -> ! =
        stop_with_text(characters(text, bytes), is_error);
    fn ReportFatalUserError(message: *const u8, file: File, line: u32) -> ! = fail_at(message, file, line);
}

/// Defines the intrinsics that take a real apart, and put one together.
macro_rules! number_model {
    ($($real:ident: $exponent:ident $fraction:ident $scale:ident $set_exponent:ident $spacing:ident
        $reciprocal_spacing:ident;)*) => {
        fortran! {$(
            fn $exponent(x: $real) -> i32 = exponent(x.into());
            fn $fraction(x: $real) -> $real = fraction(x.into()) as $real;
            fn $scale(x: $real, by: i64) -> $real = scale(x.into(), by) as $real;
            fn $set_exponent(x: $real, to: i64) -> $real = scale(fraction(x.into()), to) as $real;
            fn $spacing(x: $real) -> $real =
                spacing(x.into(), $real::MANTISSA_DIGITS, $real::MIN_POSITIVE.into()) as $real;
            fn $reciprocal_spacing(x: $real) -> $real =
                scale(fraction(x.abs().into()), $real::MANTISSA_DIGITS.into()) as $real;
        )*}
    };
}

number_model! {
    f32: Exponent4_4 Fraction4 Scale4 SetExponent4 Spacing4 RRSpacing4;
    f64: Exponent8_4 Fraction8 Scale8 SetExponent8 Spacing8 RRSpacing8;
}
