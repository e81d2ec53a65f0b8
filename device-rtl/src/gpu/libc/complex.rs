//! `complex.h`, and the multiplication and division that compilers leave to a library.
//!
//! Each target passes complex numbers in a way that Rust cannot say. So these take the parts one by
//! one, and the build adds the functions with C's names, in both precisions. Rust's own ABI returns
//! a pair as C's does here.

use crate::portable::complex::Complex;

fn parts(Complex { re, im }: Complex) -> (f64, f64) {
    (re, im)
}

macro_rules! complex {
    ($($name:ident($($re:ident $im:ident),*) -> $result:ty = $value:expr;)*) => {$(
        #[unsafe(export_name = concat!("__ferry_complex_", stringify!($name)))]
        fn $name($($re: f64, $im: f64),*) -> $result {
            trace!();
            $value($(Complex::new($re, $im)),*)
        }
    )*};
    ($($name:ident $method:ident),*) => {
        complex! {$( $name(re im) -> (f64, f64) = |z: Complex| parts(z.$method()); )*}
    };
}

complex! {
    conj conj, cproj proj, csqrt sqrt, cexp exp, clog log, csin sin, ccos cos, ctan tan, csinh sinh,
    ccosh cosh, ctanh tanh, casin asin, cacos acos, catan atan, casinh asinh, cacosh acosh, catanh atanh
}

complex! {
    creal(re im) -> f64 = |z: Complex| z.re;
    cimag(re im) -> f64 = |z: Complex| z.im;
    cabs(re im) -> f64 = Complex::abs;
    carg(re im) -> f64 = Complex::arg;
    cpow(a b, c d) -> (f64, f64) = |z: Complex, exponent| parts(z.pow(exponent));
}

/// Defines an operator in both precisions. These take their parts one by one on every target.
macro_rules! operators {
    ($($double:ident $single:ident = $operator:expr;)*) => {$(
        #[unsafe(no_mangle)]
        fn $double(a: f64, b: f64, c: f64, d: f64) -> (f64, f64) {
            trace!();
            parts($operator(Complex::new(a, b), Complex::new(c, d)))
        }

        #[unsafe(no_mangle)]
        fn $single(a: f32, b: f32, c: f32, d: f32) -> (f32, f32) {
            trace!();
            let wide = |re: f32, im: f32| Complex::new(re.into(), im.into());
            let Complex { re, im } = $operator(wide(a, b), wide(c, d));
            (re as f32, im as f32)
        }
    )*};
}

operators! {
    __muldc3 __mulsc3 = Complex::careful_product;
    __divdc3 __divsc3 = core::ops::Div::div;
}
