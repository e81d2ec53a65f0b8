//! The text of one value, under each edit descriptor.

/// One item of a statement.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Integer { number: i64, bits: u32 },
    Real(Real),
    Complex(Real, Real),
    Logical(bool),
    Character(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Real {
    Single(f32),
    Double(f64),
}

/// A data edit descriptor such as `ES12.3E3`.
#[derive(Clone, Copy, Debug)]
pub struct Edit {
    /// Its letter in upper case; `S` stands for `ES`.
    pub letter: u8,
    pub width: Option<usize>,
    pub digits: Option<usize>,
    pub exponent_digits: Option<usize>,
}

impl Real {
    fn value(self) -> f64 {
        match self {
            Self::Single(value) => value.into(),
            Self::Double(value) => value,
        }
    }

    /// The fewest digits that read back as this number.
    fn shortest(self) -> String {
        let (scientific, plain, plain_limit) = match self {
            Self::Single(value) => (format!("{value:e}"), format!("{value}"), 1e6),
            Self::Double(value) => (format!("{value:e}"), format!("{value}"), 1e15),
        };
        let with_point =
            |digits: &str| digits.to_owned() + if digits.contains('.') { "" } else { "." };
        let size = self.value().abs();
        if !size.is_finite() {
            special(self.value())
        } else if size == 0.0 || (0.1..plain_limit).contains(&size) {
            without_leading_zero(with_point(&plain))
        } else {
            let (digits, exponent) = split_exponent(&scientific);
            format!("{}E{exponent:+03}", with_point(digits))
        }
    }
}

/// The list-directed form.
pub fn shortest(value: &Value) -> Vec<u8> {
    match value {
        Value::Integer { number, .. } => number.to_string().into(),
        Value::Real(real) => real.shortest().into(),
        Value::Complex(real, imaginary) => {
            format!("({},{})", real.shortest(), imaginary.shortest()).into()
        }
        Value::Logical(truth) => vec![if *truth { b'T' } else { b'F' }],
        Value::Character(text) => text.clone(),
    }
}

impl Edit {
    /// `None` if the value is not of a type that this can edit. `scale` is that of the last `P`.
    pub fn apply(self, value: &Value, scale: i32) -> Option<Vec<u8>> {
        let width = self.width.unwrap_or(0);
        let text = match (self.letter, value) {
            (b'G', Value::Real(real)) if width == 0 && self.digits.is_some() => {
                without_leading_zero(self.real(real.value(), scale)?.trim_end().to_owned())
            }
            (b'G', _) if width == 0 => return Some(shortest(value)),
            (b'A' | b'G', Value::Character(text)) => {
                let kept = &text[..self.width.unwrap_or(text.len()).min(text.len())];
                return Some([&b" ".repeat(width.saturating_sub(kept.len())), kept].concat());
            }
            (b'L' | b'G', Value::Logical(_)) => String::from_utf8(shortest(value)).ok()?,
            (b'I' | b'B' | b'O' | b'Z' | b'G', &Value::Integer { number, bits }) => {
                self.integer(number, bits)
            }
            (b'F' | b'E' | b'D' | b'S' | b'G', Value::Real(real)) => {
                self.real(real.value(), scale)?
            }
            _ => return None,
        };
        let is_tight = text.len() > width && matches!(value, Value::Real(_));
        let text = if is_tight { without_leading_zero(text) } else { text };
        Some(
            if width > 0 && text.len() > width {
                "*".repeat(width)
            } else {
                format!("{text:>width$}")
            }
            .into(),
        )
    }

    fn integer(self, number: i64, bits: u32) -> String {
        let least = self.digits.filter(|_| self.letter != b'G').unwrap_or(1);
        let pattern = number.cast_unsigned() & (u64::MAX >> (u64::BITS - bits));
        match self.letter {
            _ if number == 0 && least == 0 => String::new(),
            b'B' => format!("{pattern:0least$b}"),
            b'O' => format!("{pattern:0least$o}"),
            b'Z' => format!("{pattern:0least$X}"),
            _ => format!("{}{:0least$}", if number < 0 { "-" } else { "" }, number.unsigned_abs()),
        }
    }

    fn real(self, value: f64, scale: i32) -> Option<String> {
        let digits = self.digits? as i32;
        if !value.is_finite() {
            return Some(special(value));
        }
        match self.letter {
            b'F' => Some(fixed(value * 10f64.powi(scale), digits)),
            b'S' => self.scientific(value, digits, 1),
            b'G' => match round_to(value, digits)?.1 {
                exponent if (-1..digits).contains(&exponent) => {
                    let blanks = self.exponent_digits.map_or(4, |count| count + 2);
                    Some(fixed(value, digits - exponent - 1) + &" ".repeat(blanks))
                }
                _ => self.scientific(value, digits, scale),
            },
            _ => self.scientific(value, digits, scale),
        }
    }

    /// A `scale` above 0 is the digits before the point, and one below it the zeros after.
    fn scientific(self, value: f64, digits: i32, scale: i32) -> Option<String> {
        let (figures, exponent) = round_to(value, digits + scale.min(1))?;
        let (whole, fraction) = figures.split_at_checked(scale.max(0) as usize)?;
        let whole = if whole.is_empty() { "0" } else { whole };
        let zeros = "0".repeat(scale.min(0).unsigned_abs() as usize);
        let sign = if value.is_sign_negative() { "-" } else { "" };
        let exponent = self.exponent(if value == 0.0 { 0 } else { exponent + 1 - scale });
        Some(format!("{sign}{whole}.{zeros}{fraction}{exponent}"))
    }

    fn exponent(self, exponent: i32) -> String {
        let letter = if self.letter == b'D' { 'D' } else { 'E' };
        match self.exponent_digits.or((self.width == Some(0)).then_some(1)) {
            None if exponent.abs() > 99 => format!("{exponent:+}"),
            count => format!("{letter}{exponent:+0width$}", width = count.unwrap_or(2) + 1),
        }
    }
}

fn fixed(value: f64, decimals: i32) -> String {
    format!("{value:.*}{}", decimals as usize, if decimals == 0 { "." } else { "" })
}

/// The first `count` figures of `value`, if that is at least one, and the power of ten of the first.
fn round_to(value: f64, count: i32) -> Option<(String, i32)> {
    let text = format!("{:.*e}", usize::try_from(count - 1).ok()?, value.abs());
    let (mantissa, exponent) = split_exponent(&text);
    Some((mantissa.replace('.', ""), exponent))
}

fn split_exponent(scientific: &str) -> (&str, i32) {
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
    (mantissa, exponent.parse().unwrap_or(0))
}

fn without_leading_zero(number: String) -> String {
    match number.split_once("0.") {
        Some((sign @ ("" | "-"), fraction)) if !fraction.is_empty() => format!("{sign}.{fraction}"),
        _ => number,
    }
}

fn special(value: f64) -> String {
    match (value.is_nan(), value < 0.0) {
        (true, _) => "NaN",
        (false, true) => "-Inf",
        (false, false) => "Inf",
    }
    .to_owned()
}
