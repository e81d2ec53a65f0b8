//! What compiled code passes to `__tgt_target_kernel`.

use core::ffi::{c_char, c_void};

use crate::map_type::MapType;

/// The mapped items and requested grid of one launch.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct KernelArguments {
    /// 3 from LLVM 22, 5 from LLVM 23.
    pub version: u32,
    /// Length of each array.
    pub count: u32,
    /// The base address of each item.
    pub bases: *mut *mut c_void,
    /// The first byte of each item.
    pub begins: *const *mut c_void,
    /// The bytes of each item.
    pub sizes: *const i64,
    /// The map type of each item.
    pub types: *const MapType,
    /// `;expression;file;line;column;;` for each item; null without debug information.
    pub names: *const *const c_char,
    /// The user-defined mapper of each item; null if none has one.
    pub mappers: *const *const c_void,
    /// Iterations of the distributed loop; 0 if unknown.
    pub trip_count: u64,
    /// How to launch.
    pub flags: LaunchFlags,
    /// Teams requested; 0 if unspecified.
    pub teams: [u32; 3],
    /// Threads per team requested; 0 if unspecified.
    pub threads: [u32; 3],
    /// Bytes of dynamic shared memory per team.
    pub dynamic_shared_bytes: u32,
}

bitflags::bitflags! {
    /// Modifiers of a launch.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct LaunchFlags: u64 {
        /// The directive has `nowait`.
        const NOWAIT = 1;
        /// `begins` points at a [`PackedArguments`].
        const PACKED_ARGUMENTS = 1 << 1;
        /// What to do if dynamic shared memory does not fit (LLVM 23).
        const SHARED_MEMORY_FALLBACK = 0b11 << 2;
        /// All teams must be resident at once (LLVM 23).
        const COOPERATIVE = 1 << 4;
        /// `begins` holds pointers to the arguments (LLVM 23).
        const ARGUMENTS_BY_POINTER = 1 << 5;
        /// Launch exactly the grid given (LLVM 23, and rustc).
        const EXACT_GRID = 0b11 << 6;
    }
}

/// The parameters of a CUDA-style kernel, laid out as a C structure.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct PackedArguments {
    /// Length of `data`.
    pub bytes: usize,
    /// The structure.
    pub data: *const u8,
    /// The address of each parameter within it.
    pub pointers: *const *const c_void,
}

const _: () = assert!(size_of::<KernelArguments>() == 104);
