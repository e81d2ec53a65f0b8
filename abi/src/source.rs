//! How compiled code names a place in the source.

use core::ffi::c_char;

/// `ident_t`: the location of a directive.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Ident {
    /// Unused.
    pub reserved_1: i32,
    /// What kind of construct this is.
    pub flags: i32,
    /// Unused.
    pub reserved_2: i32,
    /// Bytes in `text`.
    pub text_bytes: i32,
    /// `;file;function;line;column;;`, or `;unknown;unknown;0;0;;` without debug information.
    pub text: *const c_char,
}

const _: () = assert!(size_of::<Ident>() == 24);
