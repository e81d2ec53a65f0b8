//! The text of one value, under each edit descriptor.

use super::{Real, Value};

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
        Value::Integer(number) => number.to_string().into(),
        Value::Real(real) => real.shortest().into(),
        Value::Complex(real, imaginary) => {
            format!("({},{})", real.shortest(), imaginary.shortest()).into()
        }
        Value::Logical(truth) => vec![if *truth { b'T' } else { b'F' }],
        Value::Character(text) => text.clone(),
    }
}

impl Edit {
    /// `None` if the value is not of a type that this can edit.
    pub fn apply(self, value: &Value) -> Option<Vec<u8>> {
        let width = self.width.unwrap_or(0);
        let text = match (self.letter, value) {
            (b'G', _) if width == 0 => return Some(shortest(value)),
            (b'A' | b'G', Value::Character(text)) => {
                let kept = &text[..self.width.unwrap_or(text.len()).min(text.len())];
                return Some([&b" ".repeat(width.saturating_sub(kept.len())), kept].concat());
            }
            (b'L' | b'G', Value::Logical(_)) => String::from_utf8(shortest(value)).ok()?,
            (b'I' | b'B' | b'O' | b'Z' | b'G', &Value::Integer(number)) => self.integer(number),
            (b'F' | b'E' | b'D' | b'S' | b'G', Value::Real(real)) => self.real(real.value())?,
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

    fn integer(self, number: i64) -> String {
        let least = self.digits.filter(|_| self.letter != b'G').unwrap_or(1);
        match self.letter {
            b'B' => format!("{number:0least$b}"),
            b'O' => format!("{number:0least$o}"),
            b'Z' => format!("{number:0least$X}"),
            _ => format!("{}{:0least$}", if number < 0 { "-" } else { "" }, number.unsigned_abs()),
        }
    }

    fn real(self, value: f64) -> Option<String> {
        let digits = self.digits?;
        if !value.is_finite() {
            return Some(special(value));
        }
        let significant = if self.letter == b'S' { digits } else { digits.saturating_sub(1) };
        let scientific = format!("{:.significant$e}", value.abs());
        let (mantissa, exponent) = split_exponent(&scientific);
        let sign = if value.is_sign_negative() { "-" } else { "" };
        let fixed =
            |decimals: usize| format!("{value:.decimals$}{}", if decimals == 0 { "." } else { "" });
        Some(match self.letter {
            b'F' => fixed(digits),
            b'G' if (-1..digits as i32).contains(&exponent) => {
                let blanks = self.exponent_digits.map_or(4, |count| count + 2);
                fixed((digits as i32 - exponent - 1) as usize) + &" ".repeat(blanks)
            }
            b'S' => format!("{sign}{mantissa}{}", self.exponent(exponent)),
            _ => {
                let exponent = self.exponent(if value == 0.0 { 0 } else { exponent + 1 });
                format!("{sign}0.{}{exponent}", mantissa.replace('.', ""))
            }
        })
    }

    fn exponent(self, exponent: i32) -> String {
        let letter = if self.letter == b'D' { 'D' } else { 'E' };
        match self.exponent_digits {
            None if exponent.abs() > 99 => format!("{exponent:+}"),
            count => format!("{letter}{exponent:+0width$}", width = count.unwrap_or(2) + 1),
        }
    }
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
