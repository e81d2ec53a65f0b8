//! How compiled code describes one item of a `map`, `to` or `from` clause.

bitflags::bitflags! {
    /// The map type and modifiers of one item.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct MapType: u64 {
        /// Copy to the device.
        const TO = 0x1;
        /// Copy from the device.
        const FROM = 0x2;
        /// Copy whatever the reference count.
        const ALWAYS = 0x4;
        /// Unmap whatever the dynamic reference count.
        const DELETE = 0x8;
        /// The base is the address of a pointer, to be mapped and attached to the item.
        const POINTER_AND_OBJECT = 0x10;
        /// The item is a kernel parameter.
        const KERNEL_PARAMETER = 0x20;
        /// Store the device address in the array of bases (`use_device_ptr`, `use_device_addr`).
        const RETURN_PARAMETER = 0x40;
        /// The kernel gets a copy of its own.
        const PRIVATE = 0x80;
        /// The base is a value, not an address.
        const LITERAL = 0x100;
        /// The compiler added the item.
        const IMPLICIT = 0x200;
        /// Use device memory even under unified shared memory.
        const CLOSE = 0x400;
        /// It is an error for the item to be absent.
        const PRESENT = 0x1000;
        /// Use the second reference count, which `delete` cannot reset.
        const HOLD = 0x2000;
        /// Only attach the pointer at the base to the item.
        const ATTACH = 0x4000;
        /// Pass null, not the host address, if the item is absent (LLVM 23).
        const NULL_IF_ABSENT = 0x8000;
        /// The item is a list of [`Dimension`]s, and its size is their number.
        const NON_CONTIGUOUS = 1 << 44;
        /// One more than the index of the item that holds this one.
        const MEMBER_OF = 0xffff << 48;
    }
}

/// One dimension of a strided array section; the outermost comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Dimension {
    /// The lower bound: an index in LLVM 22, bytes in LLVM 23.
    pub offset: u64,
    /// Elements selected.
    pub count: u64,
    /// Bytes from one selected element to the next.
    pub stride: u64,
}
