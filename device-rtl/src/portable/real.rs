//! Floating-point operations for which a GPU has no library that is sure to be there.

/// C's `fmod`: exact, with the sign of `a`.
pub fn remainder(a: f64, p: f64) -> f64 {
    let (mut rest, divisor) = (a.abs(), p.abs());
    if !a.is_finite() || p.is_nan() || divisor == 0.0 {
        return f64::NAN;
    }
    // Long division: each subtraction is of numbers within a factor of 2, and so is exact.
    let mut multiple = divisor;
    while multiple * 2.0 <= rest {
        multiple *= 2.0;
    }
    while rest >= divisor {
        if rest >= multiple {
            rest -= multiple;
        }
        multiple *= 0.5;
    }
    rest.copysign(a)
}

/// Fortran's `MODULO`: with the sign of `p`.
pub fn modulo(a: f64, p: f64) -> f64 {
    let rest = remainder(a, p);
    if rest != 0.0 && (rest < 0.0) != (p < 0.0) { rest + p } else { rest }
}

pub fn power(mut base: f64, exponent: i64) -> f64 {
    let (mut result, mut bits) = (1.0, exponent.unsigned_abs());
    while bits != 0 {
        if bits & 1 != 0 {
            result *= base;
        }
        base *= base;
        bits >>= 1;
    }
    if exponent < 0 { 1.0 / result } else { result }
}

/// Complex division by Smith's method, which squares nothing and so overflows no sooner than it must.
pub fn divide((a, b): (f64, f64), (c, d): (f64, f64)) -> (f64, f64) {
    if d == 0.0 {
        (a / c, b / c)
    } else if c.abs() >= d.abs() {
        let (ratio, scale) = (d / c, c + d * (d / c));
        ((a + b * ratio) / scale, (b - a * ratio) / scale)
    } else {
        let (ratio, scale) = (c / d, d + c * (c / d));
        ((a * ratio + b) / scale, (b * ratio - a) / scale)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::portable::seeded;

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn remainders_are_exact(a: u64, p: u64) {
            let [a, p] = [a, p].map(f64::from_bits);
            let (got, want) = (remainder(a, p), a % p);
            prop_assert!(got.to_bits() == want.to_bits() || (got.is_nan() && want.is_nan()));
        }
    }

    #[test]
    fn signs_and_extremes() {
        assert_eq!([modulo(-7.25, 0.5), modulo(7.25, -0.5), modulo(-7.0, 0.5)], [0.25, -0.25, 0.0]);
        assert_eq!([power(2.0, -3), power(-1.0, i64::MAX), power(0.0, 0)], [0.125, -1.0, 1.0]);
        assert_eq!(divide((1e300, 1e300), (1e300, -1e300)), (0.0, 1.0));
        assert_eq!(divide((-5.0, 10.0), (1.0, 2.0)), (3.0, 4.0));
    }
}
