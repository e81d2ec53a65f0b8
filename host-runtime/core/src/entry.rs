//! What the host and an image both have a name for.

use std::ffi::CString;

use ferry_plugin::HostAddr;

/// Something in an image that the host knows by an address of its own.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The symbol in the image.
    pub name: CString,
    /// The host's counterpart. For a kernel, any address that stands for it alone.
    pub host: HostAddr,
    /// What it is.
    pub kind: EntryKind,
}

/// What an [`Entry`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryKind {
    /// A kernel.
    Kernel,
    /// A variable of this many bytes.
    Variable(usize),
    /// A function that kernels call through host pointers. The symbol holds its device address.
    IndirectFunction,
    /// A table of virtual functions of this many bytes. The symbol holds its device address.
    VirtualTable(usize),
}
