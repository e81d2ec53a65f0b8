//! Blocks of device memory and copies, with what they are for.

use ferry_plugin::{DeviceAddr, HostAddr, MemoryKind};
use ferry_symbols::Variable;

/// Why memory is taken or copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
// With no padding after it, copying a transfer does not stall on the store of its one byte.
#[repr(usize)]
pub enum Purpose {
    /// For a `map`, `to` or `from` clause.
    Mapping,
    /// To point the device copy of a pointer at device memory.
    Attachment,
    /// For a kernel's `private` or `firstprivate` copy.
    Private,
    /// For a call by which the program manages memory itself.
    Explicit,
    /// For the runtime itself, such as the buffer of a teams reduction.
    Scratch,
}

/// A block of device memory.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Allocation {
    /// Where it is; null until it has been allocated, and if that failed.
    pub address: DeviceAddr,
    /// Its size.
    pub bytes: usize,
    /// Where it lives.
    pub kind: MemoryKind,
    /// Why it is taken.
    pub purpose: Purpose,
    /// The host bytes that it will stand for, or null. A mapping's `Free` does not know them.
    pub host: HostAddr,
    /// Their name.
    pub variable: &'static Variable,
}

impl Allocation {
    /// Nameless device memory, yet to be allocated.
    #[inline]
    pub fn new(bytes: usize, purpose: Purpose) -> Self {
        Self {
            address: DeviceAddr::NULL,
            bytes,
            kind: MemoryKind::Device,
            purpose,
            host: HostAddr::NULL,
            variable: Variable::UNKNOWN,
        }
    }

    /// The same, to stand for the `host` bytes of `variable`.
    #[inline]
    pub fn of(self, host: HostAddr, variable: &'static Variable) -> Self {
        Self { host, variable, ..self }
    }
}

/// A copy between host and device. It leaves attached pointers as they are, on both sides.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Transfer {
    /// The host's bytes.
    pub host: HostAddr,
    /// The device's.
    pub device: DeviceAddr,
    /// The size.
    pub bytes: usize,
    /// Why they are copied.
    pub purpose: Purpose,
    /// Their name. For mapped data it is the one under which they were first mapped.
    pub variable: &'static Variable,
    /// Their name in the clause that asks for the copy.
    pub written_as: &'static Variable,
}

impl Transfer {
    /// A copy whose data has one name.
    #[inline]
    pub fn new(
        host: HostAddr,
        device: DeviceAddr,
        bytes: usize,
        purpose: Purpose,
        variable: &'static Variable,
    ) -> Self {
        Self { host, device, bytes, purpose, variable, written_as: variable }
    }
}
