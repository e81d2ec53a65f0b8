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

/// The power of 2 that [`fraction`] leaves out: 0 for zero, and the largest for what is not finite.
pub fn exponent(x: f64) -> i32 {
    const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    let bits = x.abs().to_bits();
    match (bits >> MANTISSA_BITS) as i32 {
        _ if !x.is_finite() => i32::MAX,
        0 if bits == 0 => 0,
        0 => f64::MIN_EXP - (bits.leading_zeros() + f64::MANTISSA_DIGITS - u64::BITS) as i32,
        biased => biased + f64::MIN_EXP - 1,
    }
}

/// `x` scaled into the range from 0.5 to 1.
pub fn fraction(x: f64) -> f64 {
    if x.is_finite() { scale(x, (-exponent(x)).into()) } else { f64::NAN }
}

/// `x` times 2 to the power of `by`, rounded once.
pub fn scale(x: f64, by: i64) -> f64 {
    const STEP: i64 = 900;
    let two_to = |power: i64| f64::from_bits(((power + 1023) as u64) << 52);
    // The odd part comes first, so that only the last step can leave the normal numbers.
    let by = by.clamp(-3 * STEP, 3 * STEP);
    (0..(by / STEP).abs()).fold(x * two_to(by % STEP), |x, _| x * two_to(by.signum() * STEP))
}

/// The distance between numbers near `x` that have so many `digits`, but at least `tiny`.
pub fn spacing(x: f64, digits: u32, tiny: f64) -> f64 {
    match x {
        _ if !x.is_finite() => f64::NAN,
        0.0 => tiny,
        _ => scale(1.0, i64::from(exponent(x)) - i64::from(digits)).max(tiny),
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

        #[test]
        fn a_number_is_its_fraction_scaled_by_its_exponent(bits: u64, shift in 0..64u32) {
            let x = f64::from_bits(bits >> shift);
            prop_assume!(x.is_normal() || x.is_subnormal());
            prop_assert!((0.5..1.0).contains(&fraction(x).abs()));
            prop_assert_eq!(scale(fraction(x), exponent(x).into()), x);
        }
    }

    #[test]
    fn signs_and_extremes() {
        assert_eq!([modulo(-7.25, 0.5), modulo(7.25, -0.5), modulo(-7.0, 0.5)], [0.25, -0.25, 0.0]);
        assert_eq!([power(2.0, -3), power(-1.0, i64::MAX), power(0.0, 0)], [0.125, -1.0, 1.0]);
        assert_eq!([0.0, 1.0, -0.75, 5e-324, f64::MAX].map(exponent), [0, 1, 0, -1073, 1024]);
        assert_eq!([scale(5e-324, 2097), scale(1.0, i64::MIN)], [2f64.powi(1023), 0.0]);
        assert_eq!(spacing(1.0, f64::MANTISSA_DIGITS, f64::MIN_POSITIVE), f64::EPSILON);
    }
}
