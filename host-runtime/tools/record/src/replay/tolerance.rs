//! When two runs of bytes are floating-point numbers that differ only by rounding.

/// How far results may be from the recorded ones.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tolerance {
    /// The largest difference between two numbers, as a fraction of the larger.
    pub relative: f64,
    /// The type of all numbers. With `None`, that of each variable is told from its contents.
    pub float_type: Option<FloatType>,
}

impl Tolerance {
    /// Every byte must be the same.
    pub const EXACT: Self = Self::relative(0.0);

    /// Floating-point numbers may differ by this fraction.
    pub const fn relative(relative: f64) -> Self {
        Self { relative, float_type: None }
    }
}

/// A floating-point type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FloatType {
    /// `float`.
    Single,
    /// `double`.
    Double,
}

impl FloatType {
    /// Neighbours in an array of `float` are within this many powers of two, as a rule.
    const NEIGHBOURLY_EXPONENTS: u32 = 12;

    /// Its size.
    pub fn bytes(self) -> usize {
        match self {
            Self::Single => size_of::<f32>(),
            Self::Double => size_of::<f64>(),
        }
    }

    /// The type of a variable of `bytes`, given a `sample` that starts at a multiple of 8.
    ///
    /// The low half of a `double` is zero or noise. In an array of `float` it is a number like the
    /// high half. Taking two floats for a double would hide any change to the first.
    pub(super) fn guess(bytes: usize, sample: &[u8]) -> Self {
        let (mut telling, mut alike) = (0, 0);
        for (_, word) in crate::memory::words(sample).filter(|&(_, word)| word as u32 != 0) {
            let [low, high] = [word, word >> 32].map(|half| (half >> 23) as u32 & 0xff);
            telling += 1;
            alike += usize::from(low.abs_diff(high) <= Self::NEIGHBOURLY_EXPONENTS || high == 0);
        }
        match bytes {
            8 => Self::Double,
            _ if !bytes.is_multiple_of(8) || 2 * alike > telling => Self::Single,
            _ => Self::Double,
        }
    }

    /// The number in `element`, if that is a normal one or zero. Integers are subnormal as a rule,
    /// and so must match exactly.
    pub(super) fn value(self, element: &[u8]) -> Option<f64> {
        let (value, is_normal) = match self {
            Self::Single => {
                element.try_into().map(f32::from_ne_bytes).map(|it| (it.into(), it.is_normal()))
            }
            Self::Double => {
                element.try_into().map(f64::from_ne_bytes).map(|it| (it, it.is_normal()))
            }
        }
        .ok()?;
        (is_normal || value == 0.0).then_some(value)
    }

    /// The difference between two elements as a fraction of the larger, if both are numbers.
    pub(super) fn error(self, a: &[u8], b: &[u8]) -> Option<f64> {
        let (a, b) = (self.value(a)?, self.value(b)?);
        Some(if a == b { 0.0 } else { (a - b).abs() / a.abs().max(b.abs()) })
    }
}

#[cfg(test)]
mod tests {
    use super::FloatType::{Double, Single};
    use super::*;

    #[test]
    fn arrays_show_their_type() {
        let shapes: [fn(f64) -> f64; 4] = [|x| x, f64::sqrt, |x| (x * 0.7).sin(), |x| 1e-9 / x];
        for (index, shape) in shapes.into_iter().enumerate() {
            let values = || (1..=64).map(f64::from).map(shape);
            let doubles: Vec<u8> = values().flat_map(f64::to_ne_bytes).collect();
            let floats: Vec<u8> = values().flat_map(|it| (it as f32).to_ne_bytes()).collect();
            assert_eq!(FloatType::guess(doubles.len(), &doubles), Double, "{index}");
            assert_eq!(FloatType::guess(floats.len(), &floats), Single, "{index}");
        }
    }

    #[test]
    fn integers_and_nans_are_never_close() {
        assert_eq!(Double.error(&1_000_000u64.to_ne_bytes(), &1_000_001u64.to_ne_bytes()), None);
        assert_eq!(Single.error(&1_000_000u32.to_ne_bytes(), &1_000_001u32.to_ne_bytes()), None);
        assert_eq!(Single.error(&(-5i32).to_ne_bytes(), &(-6i32).to_ne_bytes()), None);
        assert_eq!(Double.error(&f64::NAN.to_ne_bytes(), &1f64.to_ne_bytes()), None);
        assert_eq!(Single.error(&3f32.to_ne_bytes(), &4f32.to_ne_bytes()), Some(0.25));
    }
}
