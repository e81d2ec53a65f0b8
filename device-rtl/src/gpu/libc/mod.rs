//! The little of C's and C++'s libraries that kernels commonly use.

/// Defines functions whose safety rests on their C contract alone.
macro_rules! c_functions {
    ($($(#[$attribute:meta])* fn $name:ident $parameters:tt $(-> $result:ty)? $body:block)*) => {$(
        $(#[$attribute])*
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $parameters $(-> $result)? {
            trace!();
            // SAFETY: C requires the caller to pass memory of the sizes that are touched here.
            unsafe { $body }
        }
    )*};
}

mod atomic;
mod complex;
mod cxx;
mod stdio;
mod string;

use core::ffi::c_char;

use super::debug::report;
use super::text::c_text;

/// The program's own `assert`, which needs no debug bit.
#[unsafe(no_mangle)]
#[cold]
unsafe extern "C" fn __assert_fail(
    expression: *const c_char,
    file: *const c_char,
    line: u32,
    function: *const c_char,
) -> ! {
    trace!();
    // SAFETY: `assert` passes C strings.
    unsafe { report::fail_assertion(c_text(expression), c_text(file), line, c_text(function)) }
}

forward! {
    fn abort() -> ! = report::stop("a kernel called `abort`");
    fn exit(_status: i32) -> ! = report::stop("a kernel called `exit`");

    fn abs(number: i32) -> i32 = number.wrapping_abs();
    fn labs(number: i64) -> i64 = number.wrapping_abs();
    fn llabs(number: i64) -> i64 = number.wrapping_abs();
    /// C leaves the meaning of the tag to the implementation.
    fn nan(_tag: *const c_char) -> f64 = f64::NAN;
    fn nanf(_tag: *const c_char) -> f32 = f32::NAN;
}
