//! The unsigned integers in which loops are counted. A 32-bit loop stays in 32 bits, because GPUs
//! pay double for 64.

use core::fmt::Debug;
use core::ops::{Add, Div, Mul, Rem, Shr, Sub};

pub trait Count:
    Copy
    + Debug
    + Ord
    + From<u32>
    + Into<u64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + Shr<u32, Output = Self>
{
    const ZERO: Self;
    const ONE: Self;
    const MAX: Self;

    fn truncate(wide: u64) -> Self;
    fn wrapping_add(self, other: Self) -> Self;
    fn saturating_add(self, other: Self) -> Self;
    fn saturating_mul(self, other: Self) -> Self;

    /// The nearest number of another type.
    fn saturate<N: Count>(self) -> N {
        N::truncate(u64::min(self.into(), N::MAX.into()))
    }
}

macro_rules! count {
    ($type:ty) => {
        impl Count for $type {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const MAX: Self = <$type>::MAX;

            fn truncate(wide: u64) -> Self {
                wide as Self
            }

            fn wrapping_add(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            fn saturating_add(self, other: Self) -> Self {
                self.saturating_add(other)
            }

            fn saturating_mul(self, other: Self) -> Self {
                self.saturating_mul(other)
            }
        }
    };
}

count!(u32);
count!(u64);
