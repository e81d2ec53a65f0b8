//! 64-bit values as JSON strings, which no tool rounds to a double.

use ferry_runtime::plugin::{DeviceAddr, HostAddr};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A value that is written as `"0x…"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hex(#[serde(with = "self")] pub u64);

/// What a field may be that is written so.
pub trait Word: Copy {
    fn from_bits(bits: u64) -> Self;
    fn bits(self) -> u64;
}

impl Word for u64 {
    fn from_bits(bits: u64) -> Self {
        bits
    }

    fn bits(self) -> u64 {
        self
    }
}

impl Word for DeviceAddr {
    fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    fn bits(self) -> u64 {
        self.0
    }
}

impl Word for HostAddr {
    fn from_bits(bits: u64) -> Self {
        Self(bits as usize)
    }

    fn bits(self) -> u64 {
        self.0 as u64
    }
}

pub fn serialize<S: Serializer>(value: &impl Word, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{:#018x}", value.bits()))
}

pub fn deserialize<'de, D: Deserializer<'de>, T: Word>(deserializer: D) -> Result<T, D::Error> {
    let text = String::deserialize(deserializer)?;
    let not_a_number = || D::Error::custom(format_args!("{text:.40} is not a 64-bit number"));
    ferry_settings::parse(&text).map(T::from_bits).ok_or_else(not_a_number)
}
