//! The functions of complex numbers, which NVIDIA's maths library lacks and AMD's takes in a form
//! that no compiler passes.
//!
//! They are built on the real functions, which the JIT leads to the vendor's library. Branch cuts
//! follow the sign of zero, as in Kahan's "Branch Cuts for Complex Elementary Functions". Of the
//! results that C's Annex G gives for infinite arguments, only the common ones are kept.

use core::ops::{Div, Mul};

/// C's real functions.
mod real {
    unsafe extern "C" {
        pub safe fn asinh(x: f64) -> f64;
        pub safe fn atan2(y: f64, x: f64) -> f64;
        pub safe fn cos(x: f64) -> f64;
        pub safe fn cosh(x: f64) -> f64;
        pub safe fn exp(x: f64) -> f64;
        pub safe fn log(x: f64) -> f64;
        pub safe fn log1p(x: f64) -> f64;
        pub safe fn sin(x: f64) -> f64;
        pub safe fn sinh(x: f64) -> f64;
        pub safe fn tan(x: f64) -> f64;
    }

    /// An instruction, so that a magnitude needs no library.
    pub fn sqrt(x: f64) -> f64 {
        #[cfg(test)]
        return x.sqrt();
        #[cfg(not(test))]
        core::intrinsics::sqrtf64(x)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Complex {
    pub re: f64,
    pub im: f64,
}

impl Mul for Complex {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self::new(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)
    }
}

/// Smith's method, which squares nothing and so overflows no sooner than it must.
impl Div for Complex {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let (Self { re: a, im: b }, Self { re: c, im: d }) = (self, other);
        if d == 0.0 {
            Self::new(a / c, b / c)
        } else if c.abs() >= d.abs() {
            let (ratio, scale) = (d / c, c + d * (d / c));
            Self::new((a + b * ratio) / scale, (b - a * ratio) / scale)
        } else {
            let (ratio, scale) = (c / d, d + c * (c / d));
            Self::new((a * ratio + b) / scale, (b * ratio - a) / scale)
        }
    }
}

impl Complex {
    pub fn new(re: f64, im: f64) -> Self {
        Self { re, im }
    }

    /// Mirrors it in the diagonal, which turns each hyperbolic function into its circular twin.
    fn swap(self) -> Self {
        Self::new(self.im, self.re)
    }

    fn is_infinite(self) -> bool {
        self.re.is_infinite() || self.im.is_infinite()
    }

    /// The product, which is infinite if a factor is, even where the plain formula gives only NaN.
    pub fn careful_product(self, other: Self) -> Self {
        let product = self * other;
        if !(product.re.is_nan()
            && product.im.is_nan()
            && (self.is_infinite() || other.is_infinite()))
        {
            return product;
        }
        let direction = |z: Self| {
            let part = |x: f64| match x {
                _ if x.is_infinite() => 1f64.copysign(x),
                _ if x.is_nan() || z.is_infinite() => 0f64.copysign(x),
                _ => x,
            };
            Self::new(part(z.re), part(z.im))
        };
        let Self { re, im } = direction(self) * direction(other);
        Self::new(re * f64::INFINITY, im * f64::INFINITY)
    }

    pub fn conj(self) -> Self {
        Self::new(self.re, -self.im)
    }

    pub fn proj(self) -> Self {
        if self.is_infinite() { Self::new(f64::INFINITY, 0f64.copysign(self.im)) } else { self }
    }

    /// Scales by a power of 2 where the squares would leave the range.
    pub fn abs(self) -> f64 {
        const FAR: f64 = f64::from_bits((1023 + 600) << 52);
        let scale = match self.re.abs().max(self.im.abs()) {
            f64::INFINITY => return f64::INFINITY,
            1e150.. => 1.0 / FAR,
            ..1e-150 => FAR,
            _ => 1.0,
        };
        let (re, im) = (self.re * scale, self.im * scale);
        real::sqrt(re * re + im * im) / scale
    }

    pub fn arg(self) -> f64 {
        real::atan2(self.im, self.re)
    }

    pub fn sqrt(self) -> Self {
        let Self { re, im } = self;
        if im.is_infinite() || (re == 0.0 && im == 0.0) {
            return Self::new(im.abs(), im);
        }
        let larger = real::sqrt(0.5 * re.abs() + 0.5 * self.abs());
        let smaller = 0.5 * im.abs() / larger;
        let (first, second) = if re >= 0.0 { (larger, smaller) } else { (smaller, larger) };
        Self::new(first, second.copysign(im))
    }

    pub fn exp(self) -> Self {
        let Self { re, im } = self;
        // Near the end of the range, the parts can be finite where the magnitude is not.
        let (size, more) = if re > 709.0 {
            (real::exp(re - 709.0), real::exp(709.0))
        } else {
            (real::exp(re), 1.0)
        };
        Self::new(
            size * real::cos(im) * more,
            if im == 0.0 { im } else { size * real::sin(im) * more },
        )
    }

    pub fn log(self) -> Self {
        let (a, b) = (self.re.abs(), self.im.abs());
        let (large, small) = if a > b { (a, b) } else { (b, a) };
        let re = if (0.5..2.0).contains(&large) {
            0.5 * real::log1p((large - 1.0) * (large + 1.0) + small * small)
        } else {
            real::log(self.abs())
        };
        Self::new(re, self.arg())
    }

    pub fn pow(self, exponent: Self) -> Self {
        const ZERO: Complex = Complex { re: 0.0, im: 0.0 };
        match (self, exponent) {
            (_, ZERO) => Self::new(1.0, 0.0),
            (ZERO, _) if exponent.re > 0.0 => ZERO,
            _ => (exponent * self.log()).exp(),
        }
    }

    pub fn sinh(self) -> Self {
        let Self { re, im } = self;
        Self::new(
            real::sinh(re) * real::cos(im),
            if im == 0.0 { im } else { real::cosh(re) * real::sin(im) },
        )
    }

    pub fn cosh(self) -> Self {
        let Self { re, im } = self;
        let second =
            if im == 0.0 { im * 1f64.copysign(re) } else { real::sinh(re) * real::sin(im) };
        Self::new(real::cosh(re) * real::cos(im), second)
    }

    pub fn tanh(self) -> Self {
        let Self { re, im } = self;
        let tangent = real::tan(im);
        let secant_squared = 1.0 + tangent * tangent;
        // From here on the real part rounds to 1, and the square below would soon overflow.
        if re.abs() > 22.0 {
            return Self::new(
                1f64.copysign(re),
                4.0 * tangent / secant_squared * real::exp(-2.0 * re.abs()),
            );
        }
        let sine = real::sinh(re);
        let divisor = 1.0 + secant_squared * sine * sine;
        Self::new(
            secant_squared * real::sqrt(1.0 + sine * sine) * sine / divisor,
            tangent / divisor,
        )
    }

    pub fn sin(self) -> Self {
        self.swap().sinh().swap()
    }

    pub fn cos(self) -> Self {
        Self::new(-self.im, self.re).cosh()
    }

    pub fn tan(self) -> Self {
        self.swap().tanh().swap()
    }

    /// The square roots of `1 - z` and `1 + z`.
    fn roots(self) -> (Self, Self) {
        (Self::new(1.0 - self.re, -self.im).sqrt(), Self::new(1.0 + self.re, self.im).sqrt())
    }

    pub fn asin(self) -> Self {
        let (below, above) = self.roots();
        Self::new(real::atan2(self.re, (below * above).re), real::asinh((below.conj() * above).im))
    }

    pub fn acos(self) -> Self {
        let (below, above) = self.roots();
        Self::new(2.0 * real::atan2(below.re, above.re), real::asinh((above.conj() * below).im))
    }

    pub fn atan(self) -> Self {
        self.swap().atanh().swap()
    }

    pub fn asinh(self) -> Self {
        self.swap().asin().swap()
    }

    pub fn acosh(self) -> Self {
        let Self { re, im } = self.acos();
        Self::new(im.abs(), re.copysign(self.im))
    }

    pub fn atanh(self) -> Self {
        let (x, y) = (self.re.abs(), self.im);
        let distance = Self::new(1.0 - x, y).abs();
        let re = 0.25 * real::log1p(4.0 * (x / distance) / distance);
        Self::new(re.copysign(self.re), 0.5 * real::atan2(2.0 * y, (1.0 - x) * (1.0 + x) - y * y))
    }
}

#[cfg(test)]
mod tests;
