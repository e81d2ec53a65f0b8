//! What the shadow says of one byte. Zero is a byte that kernels have no business with, or that the
//! checker has yet to look up.

/// A load is fine.
pub const READABLE: u8 = 1;
/// A store is fine.
pub const WRITABLE: u8 = 2;
/// A kernel wrote it, and nothing has read it or copied it back since.
pub const UNREAD: u8 = 4;
/// A kernel wrote it last.
pub const BY_KERNEL: u8 = 8;
/// The host's copy is newer, and differs.
pub const OUTDATED: u8 = 16;
/// Nothing has written it.
pub const UNTOUCHED: u8 = 32;
/// A kernel wrote it, but with bytes that nothing had written.
pub const COPY_OF_UNTOUCHED: u8 = 64;
/// A kernel wrote it, and the host has neither fetched that nor replaced its own copy.
pub const NEWER: u8 = 128;

pub const VALID: u8 = READABLE | WRITABLE;
pub const WRITTEN: u8 = VALID | UNREAD | BY_KERNEL | NEWER;
pub const STALE: u8 = WRITABLE | OUTDATED;
pub const UNSET: u8 = WRITABLE | UNTOUCHED;
pub const COPIED_UNSET: u8 = WRITABLE | COPY_OF_UNTOUCHED | BY_KERNEL;

/// Either way of having no value.
pub const VALUELESS: u8 = UNTOUCHED | COPY_OF_UNTOUCHED;
