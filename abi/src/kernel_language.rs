//! What `ferry nvcc` and `ferry hipcc` put in an object, for the runtime to find.

use core::ffi::{c_char, c_void};

/// Each object's constructor calls this with its list of [`EmbeddedImage`]s, and with the start and
/// number of its [`HostSymbol`]s. Objects whose device code is linked together pass the same list.
pub const REGISTER: &str = "__ferry_register_kernels";
/// An object with managed variables calls this once all objects have registered.
pub const ALLOCATE_MANAGED: &str = "__ferry_allocate_managed";
/// Each object's destructor calls this with its list of images.
pub const UNREGISTER: &str = "__ferry_unregister_kernels";

/// In an image, this follows a kernel's symbol in the name of a C string that describes its
/// parameters. Each has a line with its offset, its size and its name.
pub const PARAMETERS_SUFFIX: &str = "__ferry_parameters";
/// This follows a managed variable's symbol in the name of the pointer through which code reaches it.
pub const MANAGED_SUFFIX: &str = "__ferry_managed";
/// A `u32` of an image that synchronises its grids. It is 1 during a cooperative launch.
pub const COOPERATIVE_SYMBOL: &core::ffi::CStr = c"__ferry_is_cooperative";

/// The device code for one GPU. A list of them ends with one whose `start` is null.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct EmbeddedImage {
    /// The code.
    pub start: *const u8,
    /// Its size.
    pub bytes: usize,
    /// The GPU, such as `sm_90`.
    pub processor: *const c_char,
}

/// A kernel or a variable that the host's code can name.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct HostSymbol {
    /// The address by which it does.
    pub host: *const c_void,
    /// The symbol in the image.
    pub name: *const c_char,
    /// The size of a variable, or zero for a kernel.
    pub bytes: usize,
    /// Whether it is a managed variable. Then `host` is the pointer through which the host reaches it.
    pub is_managed: usize,
}

const _: () = assert!(size_of::<EmbeddedImage>() == 24 && size_of::<HostSymbol>() == 32);
