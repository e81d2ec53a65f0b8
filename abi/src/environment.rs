//! What a kernel is told about itself, its launch and its device.

use core::ffi::CStr;

use crate::source::Ident;

bitflags::bitflags! {
    /// How a kernel's threads start. No bits at all means a bare kernel, which skips the runtime.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct ExecutionMode: u8 {
        /// One main thread per team runs the region. With `SPMD` too, OpenMPOpt converted it.
        const GENERIC = 1;
        /// Every thread runs the region.
        const SPMD = 2;
        /// Each thread runs at most one iteration, so the grid must cover the loop.
        const NO_LOOP = 4;
    }

    /// Device debug features. One is on when its bit is set both at compile time and at run time.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct DebugKind: u32 {
        /// Assertions inside the runtime.
        const ASSERTIONS = 1;
        /// Function tracing.
        const TRACING = 2;
        /// Warnings about common problems.
        const COMMON_ISSUES = 4;
    }
}

/// The part of a kernel's environment that LLVM 22 and 23 lay out alike.
/// OpenMPOpt rewrites it after code generation. Limits of 0 or -1 mean "none given".
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct KernelConfiguration {
    /// Whether workers wait in the runtime's state machine, rather than one built for the kernel.
    pub use_generic_state_machine: u8,
    /// Whether parallel regions may nest.
    pub may_use_nested_parallelism: u8,
    /// How the threads start.
    pub mode: ExecutionMode,
    /// Fewest threads per team.
    pub min_threads: i32,
    /// Most threads per team.
    pub max_threads: i32,
    /// Fewest teams.
    pub min_teams: i32,
    /// Most teams.
    pub max_teams: i32,
    /// Bytes in one record of the teams reduction buffer; 0 without such a reduction.
    pub reduction_record_bytes: i32,
}

/// The constant that LLVM 22 emits beside each kernel, named with [`KERNEL_ENVIRONMENT_SUFFIX`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct KernelEnvironment {
    /// Mode and limits.
    pub configuration: KernelConfiguration,
    /// Records in the teams reduction buffer.
    pub reduction_records: i32,
    /// The `target` directive.
    pub ident: *const Ident,
    /// One `u16` per kernel, which no current runtime uses.
    pub dynamic_environment: *mut u16,
}

/// Follows the kernel's name in the symbol of its [`KernelEnvironment`].
pub const KERNEL_ENVIRONMENT_SUFFIX: &str = "_kernel_environment";

/// Scratch space of one launch, passed as the kernel's implicit `dyn_ptr` parameter.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct LaunchEnvironment {
    /// Zero at launch; the teams reduction counts in it.
    pub reduction_count: u32,
    /// Zero at launch; the teams reduction counts in it.
    pub reduction_iteration_count: u32,
    /// Device address of the teams reduction buffer.
    pub reduction_buffer: u64,
}

/// The same for LLVM 23, followed by two fields of Ferry's own.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct WideLaunchEnvironment {
    /// Device address of the teams reduction buffer, which has at least one record for each team.
    pub reduction_buffer: u64,
    /// Device address of each team's `dyn_groupprivate` memory in turn, under [`Fallback::GLOBAL`].
    pub fallback_memory: u64,
    /// Zero at launch; the teams reduction counts in it.
    pub reduction_count: u32,
    /// The bytes of that memory for one team.
    pub dynamic_bytes: u32,
    /// What has taken the place of shared memory, as that was too small.
    pub fallback: Fallback,
    /// Records in the buffer. A record of a launch may be replayed with more teams.
    pub reduction_records: u32,
    /// Zero at launch; the teams reduction counts in it.
    pub reduction_iteration_count: u32,
}

/// What `dyn_groupprivate` gets if it does not fit in shared memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Fallback(pub u32);

impl Fallback {
    /// The launch fails.
    pub const NONE: Self = Self(0);
    /// No memory.
    pub const NULL: Self = Self(1);
    /// Global memory.
    pub const GLOBAL: Self = Self(2);
}

/// Each team's part of [`WideLaunchEnvironment::fallback_memory`] starts at a multiple of this.
pub const FALLBACK_ALIGNMENT: usize = 16;

/// A first word that tells the `host` device to pass the others as one array of pointers to them.
pub const PARAMETERS_BY_POINTER: u64 = u64::from_be_bytes(*b"\xfeby-ptr\xfe");

/// The `dyn_ptr` of a launch that needs no [`LaunchEnvironment`].
pub const NO_LAUNCH_ENVIRONMENT: u64 = u64::MAX;

/// Written by the host into each loaded image, at [`DEVICE_ENVIRONMENT_SYMBOL`].
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct DeviceEnvironment {
    /// `LIBOMPTARGET_DEVICE_RTL_DEBUG`.
    pub debug_kind: DebugKind,
    /// What `omp_get_num_devices` answers.
    pub device_count: u32,
    /// What `omp_get_device_num` answers.
    pub device_number: u32,
    /// `LIBOMPTARGET_SHARED_MEMORY_SIZE`.
    pub dynamic_shared_bytes: u32,
    /// Ticks per second of the device's steady clock.
    pub clock_hz: u64,
    /// Device address of the [`IndirectCall`] table, sorted by host address.
    pub indirect_calls: u64,
    /// Entries in that table.
    pub indirect_call_count: u64,
    /// Warps that can be resident at once.
    pub hardware_parallelism: u64,
}

/// The device runtime's [`DeviceEnvironment`].
pub const DEVICE_ENVIRONMENT_SYMBOL: &CStr = c"__omp_rtl_device_environment";

/// Present in images that expect LLVM libc's RPC server.
pub const RPC_CLIENT_SYMBOL: &CStr = c"__llvm_rpc_client";

/// One `declare target indirect` function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct IndirectCall {
    /// Its address on the host.
    pub host: u64,
    /// Its address on the device.
    pub device: u64,
}

const _: () = {
    assert!(size_of::<KernelConfiguration>() == 24);
    assert!(size_of::<KernelEnvironment>() == 48);
    assert!(size_of::<LaunchEnvironment>() == 16);
    assert!(core::mem::offset_of!(WideLaunchEnvironment, fallback) == 24);
    assert!(size_of::<DeviceEnvironment>() == 48);
};
