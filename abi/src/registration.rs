//! What a program or shared library hands to `__tgt_register_lib`.

use core::ffi::{c_char, c_void};

/// One kernel, `declare target` variable or `requires` directive.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct OffloadEntry {
    /// Zero in this layout; an address in the layout of LLVM 19 and older.
    pub reserved: u64,
    /// 1.
    pub version: u16,
    /// The language that owns the entry; ours have [`OffloadEntry::OPENMP`].
    pub kind: u16,
    /// What the entry is, beyond a kernel or plain variable.
    pub flags: EntryFlags,
    /// A variable's host address, or the key that launches a kernel.
    pub address: *mut c_void,
    /// The symbol in the device image.
    pub name: *const c_char,
    /// A variable's bytes; 0 for a kernel.
    pub bytes: u64,
    /// The [`Requires`] mask of a `requires` entry.
    pub data: u64,
    /// Initial contents of a variable under replay.
    pub auxiliary_address: *mut c_void,
}

impl OffloadEntry {
    /// The `kind` of OpenMP entries.
    pub const OPENMP: u16 = 1;
}

bitflags::bitflags! {
    /// Marks special [`OffloadEntry`] values.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct EntryFlags: u32 {
        /// The reference pointer of a `declare target link` variable.
        const LINK = 0x1;
        /// A `declare target indirect` function; the device symbol holds its address.
        const INDIRECT = 0x8;
        /// A `requires` directive.
        const REQUIRES = 0x10;
        /// A table of virtual functions.
        const INDIRECT_VTABLE = 0x20;
    }

    /// The clauses of a `requires` directive.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Requires: u64 {
        /// The translation unit has no such directive.
        const NONE = 0x1;
        /// `reverse_offload`.
        const REVERSE_OFFLOAD = 0x2;
        /// `unified_address`.
        const UNIFIED_ADDRESS = 0x4;
        /// `unified_shared_memory`.
        const UNIFIED_SHARED_MEMORY = 0x8;
        /// `dynamic_allocators`.
        const DYNAMIC_ALLOCATORS = 0x10;
    }
}

/// Device code for one target.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct DeviceImage {
    /// First byte.
    pub start: *const u8,
    /// Past the last byte.
    pub end: *const u8,
    /// First entry.
    pub entries_begin: *const OffloadEntry,
    /// Past the last entry.
    pub entries_end: *const OffloadEntry,
}

/// All device code of one program or shared library.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct BinaryDescriptor {
    /// Length of `images`.
    pub image_count: i32,
    /// One image per target.
    pub images: *const DeviceImage,
    /// First entry.
    pub entries_begin: *const OffloadEntry,
    /// Past the last entry.
    pub entries_end: *const OffloadEntry,
}

const _: () = {
    assert!(size_of::<OffloadEntry>() == 56);
    assert!(size_of::<DeviceImage>() == 32);
    assert!(size_of::<BinaryDescriptor>() == 32);
};
