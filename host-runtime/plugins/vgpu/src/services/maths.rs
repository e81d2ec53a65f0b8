//! The functions of the vendors' maths libraries that C's does not have, in double precision.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI, SQRT_2};

unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
}

/// How many numbers the function called `name` takes, if it is one of these.
pub fn arity(name: &str) -> Option<usize> {
    entry(name).map(|(_, arity)| arity)
}

pub fn find(name: &str) -> Option<usize> {
    entry(name).map(|(function, _)| function as usize)
}

fn entry(name: &str) -> Option<(*const (), usize)> {
    macro_rules! functions {
        ($($name:pat => |$($parameter:ident),*| $body:expr,)*) => {
            match name {
                $($name => {
                    extern "C" fn function($($parameter: f64),*) -> f64 { $body }
                    Some((function as *const (), [$(stringify!($parameter)),*].len()))
                })*
                _ => None,
            }
        };
    }
    functions! {
        "sinpi" => |x| sinpi(x),
        "cospi" => |x| cospi(x),
        "tanpi" => |x| sinpi(x) / cospi(x),
        "asinpi" => |x| x.asin() / PI,
        "acospi" => |x| x.acos() / PI,
        "atanpi" => |x| x.atan() / PI,
        "atan2pi" => |y, x| y.atan2(x) / PI,
        "rcbrt" => |x| x.cbrt().recip(),
        "rhypot" => |x, y| x.hypot(y).recip(),
        "norm3d" | "len3" => |x, y, z| x.hypot(y).hypot(z),
        "norm4d" | "len4" => |x, y, z, w| x.hypot(y).hypot(z.hypot(w)),
        "rnorm3d" | "rlen3" => |x, y, z| x.hypot(y).hypot(z).recip(),
        "rnorm4d" | "rlen4" => |x, y, z, w| x.hypot(y).hypot(z.hypot(w)).recip(),
        "erfinv" => |x| erfinv(x),
        "erfcinv" => |x| erfcinv(x),
        "erfcx" => |x| erfcx(x),
        "normcdf" | "ncdf" => |x| 0.5 * erfc(-x * FRAC_1_SQRT_2),
        "normcdfinv" | "ncdfinv" => |x| -SQRT_2 * erfcinv(2.0 * x),
        "cyl_bessel_i0" | "i0" => |x| bessel_i(0.0, x),
        "cyl_bessel_i1" | "i1" => |x| bessel_i(1.0, x),
    }
}

/// Reduces exactly, so that whole and half arguments give exact results.
fn sinpi(x: f64) -> f64 {
    let turn = x.abs() % 2.0;
    let (half, sign) = if turn > 1.0 { (turn - 1.0, -1.0) } else { (turn, 1.0) };
    (PI * half.min(1.0 - half)).sin() * sign * 1f64.copysign(x)
}

fn cospi(x: f64) -> f64 {
    let turn = x.abs() % 2.0;
    let half = turn.min(2.0 - turn);
    if half < 0.25 { (PI * half).cos() } else { (PI * (0.5 - half)).sin() }
}

/// `exp(x²) erfc(x)`.
fn erfcx(x: f64) -> f64 {
    if x < 25.0 {
        let square = x * x;
        let lost = if square.is_finite() { x.mul_add(x, -square) } else { 0.0 };
        return square.exp() * (1.0 + lost) * erfc(x);
    }
    // Laplace's continued fraction.
    let denominator = (1..12).rev().fold(x, |tail, k| x + 0.5 * f64::from(k) / tail);
    0.5 * FRAC_2_SQRT_PI / denominator
}

fn erfinv(y: f64) -> f64 {
    if y.abs() > 0.5 {
        return erfcinv(1.0 - y.abs()).copysign(y);
    }
    (0..6).fold(y / FRAC_2_SQRT_PI, |x, _| x - (erf(x) - y) * (x * x).exp() / FRAC_2_SQRT_PI)
}

fn erfcinv(y: f64) -> f64 {
    match y {
        0.0 => f64::INFINITY,
        0.5..=1.5 => erfinv(1.0 - y),
        1.5..=2.0 => -erfcinv(2.0 - y),
        // Newton's method on the logarithm, which is nearly a parabola even where `erfc` underflows.
        0.0..0.5 => (0..8).fold((-y.ln()).sqrt(), |x, _| {
            x + (erfcx(x).ln() - x * x - y.ln()) * erfcx(x) / FRAC_2_SQRT_PI
        }),
        _ => f64::NAN,
    }
}

/// The modified Bessel function of order 0 or 1. Its series has no cancellation.
fn bessel_i(order: f64, x: f64) -> f64 {
    let mut term = (0.5 * x).powf(order);
    let (mut sum, mut k) = (term, 1.0);
    while term.abs() > sum.abs() * 1e-17 {
        term *= 0.25 * x * x / (k * (k + order));
        (sum, k) = (sum + term, k + 1.0);
    }
    if x.is_nan() { x } else { sum }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(got: f64, wanted: f64) {
        assert!((got - wanted).abs() <= wanted.abs() * 1e-12, "{got} is not {wanted}");
    }

    #[test]
    fn inverses_undo_the_c_library() {
        for x in [1e-200, 1e-5, 0.3, 0.48, 1.0, 2.0] {
            assert_close(erfinv(erf(x)), x);
            assert_close(erfinv(erf(-x)), -x);
        }
        for x in [-1.5, 0.2, 0.5, 3.0, 10.0, 26.0] {
            assert_close(erfcinv(erfc(x)), x);
        }
        assert_eq!([erfinv(1.0), erfinv(-1.0)], [f64::INFINITY, f64::NEG_INFINITY]);
        assert!(erfinv(1.5).is_nan() && erfinv(f64::NAN).is_nan());
    }

    #[test]
    fn values_match_the_tables() {
        assert_close(bessel_i(0.0, 1.0), 1.266_065_877_752_008_4);
        assert_close(bessel_i(1.0, -1.0), -0.565_159_103_992_485);
        assert_close(erfcx(1.0), 0.427_583_576_155_807);
        assert_close(erfcx(26.0), 676f64.exp() * erfc(26.0));
        assert_eq!([sinpi(1e15), sinpi(-0.5), cospi(0.5), cospi(3.0)], [0.0, -1.0, 0.0, -1.0]);
    }
}
