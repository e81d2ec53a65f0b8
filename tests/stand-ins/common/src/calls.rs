//! The parameters and results of a driver's C functions.

use std::ffi::{CStr, CString, c_char};
use std::slice;

use crate::{Misuse, control, require};

/// How a call ends.
pub type Outcome<T = ()> = Result<T, Refusal>;

/// Why a call fails.
pub enum Refusal {
    /// What a correct caller may meet too.
    Status(u32),
    /// The caller broke a rule.
    Misuse(Misuse),
}

impl Refusal {
    /// The status for `function` to return. A misuse is reported, and gives `for_misuse`.
    pub fn status(self, function: &str, for_misuse: u32) -> u32 {
        match self {
            Self::Status(status) => status,
            Self::Misuse(misuse) => {
                control::report(function, &misuse);
                for_misuse
            }
        }
    }
}

impl From<u32> for Refusal {
    fn from(status: u32) -> Self {
        Self::Status(status)
    }
}

impl From<Misuse> for Refusal {
    fn from(misuse: Misuse) -> Self {
        Self::Misuse(misuse)
    }
}

/// A twin that does not work must not pass for a failure of the driver.
impl From<ferry_plugin::Error> for Refusal {
    fn from(error: ferry_plugin::Error) -> Self {
        Self::Misuse(Misuse(error.to_string()))
    }
}

/// Where a function is to put a result. Only C callers make one, and their header has them pass
/// memory for what the function writes.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    /// Whether the caller does without the result.
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// Writes the result.
    pub fn set(self, value: T) -> Outcome
    where
        T: Copy,
    {
        self.set_all(&[value])
    }

    /// Writes a list of results.
    pub fn set_all(self, values: &[T]) -> Outcome
    where
        T: Copy,
    {
        require!(!self.0.is_null(), "a pointer for a result is null");
        // SAFETY: see the type.
        unsafe { self.0.copy_from(values.as_ptr(), values.len()) };
        Ok(())
    }
}

impl Out<()> {
    /// Writes a result whose type depends on what was asked for.
    pub fn put<V: Copy>(self, value: V) -> Outcome {
        Out(self.0.cast()).set(value)
    }

    /// Writes `text`, and fills the rest of `room` bytes with zeros.
    pub fn put_text(self, text: &str, room: usize) -> Outcome {
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize(room, 0);
        Out(self.0.cast()).set_all(&bytes)
    }
}

/// A list that a function is given, with its length in another parameter.
#[repr(transparent)]
pub struct List<T>(*const T);

impl<T: Clone> List<T> {
    /// Its `count` items. An empty list must be null.
    pub fn get(&self, count: usize) -> Outcome<Vec<T>> {
        require!(self.0.is_null() == (count == 0), "a list of {count} is at {:?}", self.0);
        if count == 0 {
            return Ok(Vec::new());
        }
        // SAFETY: only C callers make a `List`, and their header has them pass this many.
        Ok(unsafe { slice::from_raw_parts(self.0, count) }.to_vec())
    }
}

/// A string that a function is given.
#[repr(transparent)]
pub struct Name(*const c_char);

impl Name {
    /// Its text.
    pub fn get(&self) -> Outcome<CString> {
        require!(!self.0.is_null(), "the name is null");
        // SAFETY: only C callers make a `Name`, and their header has them pass a C string.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_owned())
    }
}

/// The little-endian number in `bytes[offset..][..size]`.
pub fn number(bytes: &[u8], offset: usize, size: usize) -> u64 {
    bytes[offset..][..size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
