//! What the compiler and the host tell the runtime.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;

use ferry_abi::environment::{DebugKind, DeviceEnvironment};
use ferry_abi::extension::{Extension, Resources, VERSION};

use crate::arch;

unsafe extern "C" {
    safe static __omp_rtl_debug_kind: DebugKind;
    safe static __omp_rtl_assume_no_nested_parallelism: u32;
}

/// A variable that the host writes once, before any kernel runs.
#[repr(transparent)]
struct FromHost<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: kernels only read it.
unsafe impl<T> Sync for FromHost<T> {}

impl<T> FromHost<T> {
    fn get(&self) -> &T {
        // SAFETY: each starts with a valid value, and does not change while a kernel runs.
        unsafe { (*self.0.get()).assume_init_ref() }
    }
}

#[unsafe(export_name = "__omp_rtl_device_environment")]
#[unsafe(link_section = "ferry.host.constant")]
static DEVICE: FromHost<DeviceEnvironment> = FromHost(UnsafeCell::new(MaybeUninit::zeroed()));

#[unsafe(export_name = "__ferry_extension")]
#[unsafe(link_section = "ferry.host")]
static EXTENSION: FromHost<Extension> = FromHost(UnsafeCell::new(MaybeUninit::new(Extension {
    version: VERSION,
    needs_heap: arch::OWN_HEAP as u32,
    compiled_debug_kind: &raw const __omp_rtl_debug_kind,
    resources: Resources::NONE,
})));

#[unsafe(export_name = "__ferry_uses_services")]
#[unsafe(link_section = "ferry.host")]
static USES_SERVICES: FromHost<u32> = FromHost(UnsafeCell::new(MaybeUninit::new(1)));

pub fn device() -> &'static DeviceEnvironment {
    DEVICE.get()
}

pub fn resources() -> &'static Resources {
    &EXTENSION.get().resources
}

/// Whether a debug feature is on. The first test is a constant once the program is linked.
#[inline(always)]
pub fn debugs(feature: DebugKind) -> bool {
    __omp_rtl_debug_kind.contains(feature) && device().debug_kind.contains(feature)
}

/// `-fopenmp-assume-no-nested-parallelism`.
pub fn assumes_no_nesting() -> bool {
    __omp_rtl_assume_no_nested_parallelism != 0
}
