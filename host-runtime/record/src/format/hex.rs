//! 64-bit values as JSON strings, which no tool rounds to a double.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A value that is written as `"0x…"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hex(#[serde(with = "self")] pub u64);

pub fn serialize<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{value:#018x}"))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let text = String::deserialize(deserializer)?;
    let not_a_number = || D::Error::custom(format_args!("{text:.40} is not a 64-bit number"));
    ferry_settings::parse(&text).ok_or_else(not_a_number)
}
