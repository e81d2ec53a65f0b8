//! Ranges of host addresses.

use std::fmt;

use crate::HostAddr;

/// The host bytes from `begin` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostRange {
    /// The first byte.
    pub begin: HostAddr,
    /// Past the last byte; never less than `begin`.
    pub end: HostAddr,
}

impl HostRange {
    /// The `bytes` at `begin`, or as many of them as the address space holds.
    #[inline]
    pub fn new(begin: HostAddr, bytes: usize) -> Self {
        Self { begin, end: HostAddr(begin.0.saturating_add(bytes)) }
    }

    /// Its size.
    #[inline]
    pub fn bytes(self) -> usize {
        self.end - self.begin
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.begin == self.end
    }

    /// Itself, or if it is empty the byte at its address. The last address has none.
    #[inline]
    pub fn or_first_byte(self) -> Option<Self> {
        Some(Self { end: self.end.max(HostAddr(self.begin.0.checked_add(1)?)), ..self })
    }

    /// Whether all of `other` lies within it.
    #[inline]
    pub fn contains(self, other: Self) -> bool {
        self.begin <= other.begin && other.end <= self.end
    }

    /// The bytes that it shares with `other`, if any.
    #[inline]
    pub fn intersection(self, other: Self) -> Option<Self> {
        let (begin, end) = (self.begin.max(other.begin), self.end.min(other.end));
        (begin < end).then_some(Self { begin, end })
    }
}

impl fmt::Display for HostRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {}", self.bytes(), self.begin)
    }
}
