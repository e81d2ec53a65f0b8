//! The common kinds of value: switches, numbers and sizes.

use crate::Setting;

/// Reads a lower-case decimal, `0x` or `0b` integer, with an optional sign and `_` separators.
pub fn parse_integer(text: &str) -> Option<i128> {
    let (sign, text) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let (radix, digits) = match text.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0b", digits)) if !digits.is_empty() => (2, digits),
        _ => (10, text),
    };
    if !digits.starts_with(|c: char| c.is_digit(radix)) {
        return None;
    }
    Some(sign * i128::from_str_radix(&digits.replace('_', ""), radix).ok()?)
}

impl Setting for bool {
    fn forms() -> String {
        "1, true, on or yes; or 0, false, off or no".to_owned()
    }

    fn parse(text: &str) -> Option<Self> {
        match text {
            "1" | "true" | "on" | "yes" => Some(true),
            "0" | "false" | "off" | "no" => Some(false),
            _ => None,
        }
    }
}

macro_rules! integer_settings {
    ($($integer:ty),*) => {$(
        impl Setting for $integer {
            fn forms() -> String {
                format!("a whole number from {} to {}, decimal or 0x hex", Self::MIN, Self::MAX)
            }

            fn parse(text: &str) -> Option<Self> {
                parse_integer(text)?.try_into().ok()
            }
        }
    )*};
}
integer_settings!(i32, u32, u64, usize);

/// A number of bytes, such as `4096`, `0x1000`, `64K` or `1.5 GiB`. Every unit is a power of 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteSize(pub u64);

impl Setting for ByteSize {
    fn forms() -> String {
        "a number of bytes such as 4096, 0x1000, 64K, 8M or 1.5GiB".to_owned()
    }

    fn parse(text: &str) -> Option<Self> {
        if let Some(bytes) = u64::parse(text) {
            return Some(Self(bytes));
        }
        let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
        let shift = match unit {
            "b" => 0,
            "k" | "kb" | "kib" => 10,
            "m" | "mb" | "mib" => 20,
            "g" | "gb" | "gib" => 30,
            "t" | "tb" | "tib" => 40,
            _ => return None,
        };
        let bytes = number.trim_end().parse::<f64>().ok()? * (1u64 << shift) as f64;
        (0.0..u64::MAX as f64).contains(&bytes).then_some(Self(bytes as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse;

    #[test]
    fn numbers_are_read_as_people_type_them() {
        for text in ["32", " 32 ", "0x20", "0X20", "+32", "0b10_0000", "\u{feff}32\r", "\"32\""] {
            assert_eq!(parse::<u32>(text), Some(32), "{text:?}");
        }
        for text in ["", "-1", "0x", "--1", "0x-1", "3 2", "4294967296", "1e3", "é"] {
            assert_eq!(parse::<u32>(text), None, "{text:?}");
        }
    }

    #[test]
    fn sizes_take_units() {
        let sizes = [("0", 0), ("0B", 0), ("0x1B", 27), ("64K", 65536), ("1.5 MiB", 3 << 19)];
        for (text, bytes) in sizes {
            assert_eq!(parse(text), Some(ByteSize(bytes)), "{text:?}");
        }
        for text in ["-1k", "k", "8 apples", "99999999999T"] {
            assert_eq!(parse::<ByteSize>(text), None, "{text:?}");
        }
    }

    #[test]
    fn switches_ignore_case() {
        assert_eq!(parse("TRUE"), Some(true));
        assert_eq!(parse(" Off\r"), Some(false));
        assert_eq!(parse::<bool>("maybe"), None);
    }
}
