//! Addresses that a kernel can use, but that mean nothing in another process.

use std::ops::Range;

use ferry_runtime::plugin::DeviceAddr;
use serde::{Deserialize, Serialize};

use crate::hex;

/// A range of such addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Unsaved {
    pub kind: UnsavedKind,
    #[serde(with = "hex")]
    pub address: DeviceAddr,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UnsavedKind {
    /// Functions and variables of an image.
    Image,
    /// What `malloc` gives to kernels.
    Heap,
    /// Host memory that kernels use where it is.
    Host,
    #[serde(other)]
    Other,
}

impl Unsaved {
    pub fn new(kind: UnsavedKind, range: Range<DeviceAddr>) -> Self {
        Self { kind, address: range.start, size: range.end.0.saturating_sub(range.start.0) }
    }

    /// Whether a word of memory points into it.
    #[inline]
    pub fn contains(&self, word: u64) -> bool {
        word.wrapping_sub(self.address.0) < self.size
    }

    pub fn end(&self) -> DeviceAddr {
        DeviceAddr(self.address.0.saturating_add(self.size))
    }
}
