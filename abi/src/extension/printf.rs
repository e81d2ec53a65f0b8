//! Which arguments a `printf` format takes. The device packs them by this, and the host unpacks them.

/// What a conversion takes, after its `*` arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// Nothing: `%%`, or a conversion that C does not define.
    None,
    /// An `int`, or anything promoted to it.
    Int,
    /// A 64-bit integer or a pointer.
    Long,
    /// A `double`. On GPUs a `long double` is one too.
    Double,
    /// A C string.
    Text,
}

/// How much of a value to print.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// The default.
    Unset,
    /// A number in the format.
    Fixed(usize),
    /// The last `*` argument.
    Star,
}

/// One conversion of a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conversion {
    /// The index of its `%`.
    pub start: usize,
    /// The index after its last byte.
    pub end: usize,
    /// How many `int` arguments give its width and precision.
    pub stars: usize,
    /// Its precision.
    pub precision: Precision,
    /// Its value.
    pub argument: Argument,
}

/// The conversions of `format`, in order.
pub fn conversions(format: &[u8]) -> impl Iterator<Item = Conversion> {
    let mut from = 0;
    core::iter::from_fn(move || {
        let start = from + format.get(from..)?.iter().position(|&byte| byte == b'%')?;
        let conversion = Scanner { format, at: start + 1 }.conversion(start);
        from = conversion.end;
        Some(conversion)
    })
}

struct Scanner<'a> {
    format: &'a [u8],
    at: usize,
}

impl Scanner<'_> {
    fn take(&mut self, wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let byte = *self.format.get(self.at).filter(|&&byte| wanted(byte))?;
        self.at += 1;
        Some(byte)
    }

    fn count(&mut self) -> Precision {
        if self.take(|byte| byte == b'*').is_some() {
            return Precision::Star;
        }
        let mut number = 0usize;
        while let Some(digit) = self.take(|byte| byte.is_ascii_digit()) {
            number = number.saturating_mul(10).saturating_add(usize::from(digit - b'0'));
        }
        Precision::Fixed(number)
    }

    fn conversion(mut self, start: usize) -> Conversion {
        while self.take(|byte| matches!(byte, b'-' | b'+' | b' ' | b'#' | b'0')).is_some() {}
        let width = self.count();
        let precision = self.take(|byte| byte == b'.').map_or(Precision::Unset, |_| self.count());
        let mut long = false;
        while let Some(size) = self.take(|b| matches!(b, b'h' | b'l' | b'j' | b'z' | b't' | b'L')) {
            long = size != b'h';
        }
        let argument = match self.take(|_| true) {
            Some(b'd' | b'i' | b'o' | b'u' | b'x' | b'X') if long => Argument::Long,
            Some(b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'c') => Argument::Int,
            Some(b'p' | b'n') => Argument::Long,
            Some(b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G') => Argument::Double,
            Some(b's') => Argument::Text,
            _ => Argument::None,
        };
        let stars =
            usize::from(width == Precision::Star) + usize::from(precision == Precision::Star);
        Conversion { start, end: self.at, stars, precision, argument }
    }
}
