//! libomp's tool: the callbacks that it has registered, and its clock.

use std::ffi::{c_char, c_int, c_uint};
use std::mem;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use ferry_runtime::plugin::Timestamp;

use crate::abi::{Address, Data, DataKind, Id, Lookup, StartResult, TargetKind};

macro_rules! callbacks {
    ($($field:ident: $name:literal fn($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        /// Each is `None` unless the tool registered it.
        pub struct Tool {
            $(pub $field: Option<unsafe extern "C" fn($($parameter),*) $(-> $result)?>,)*
        }

        impl Tool {
            /// # Safety
            /// `lookup` is the one that libomp gives an offloading runtime.
            unsafe fn fetch(lookup: Lookup) -> Self {
                // SAFETY: each name has this signature, and null stands for `None`.
                Self {$($field: unsafe {
                    mem::transmute::<Address, Option<unsafe extern "C" fn($($parameter),*) $(-> $result)?>>(
                        lookup($name.as_ptr()),
                    )
                },)*}
            }
        }
    };
}

callbacks! {
    task_data: c"ompt_get_task_data" fn() -> *mut Data;
    target_task_data: c"ompt_get_target_task_data" fn() -> *mut Data;
    initialize: c"ompt_callback_device_initialize" fn(c_int, *const c_char, Address, Lookup, *const c_char);
    finalize: c"ompt_callback_device_finalize" fn(c_int);
    load: c"ompt_callback_device_load" fn(c_int, *const c_char, i64, Address, usize, Address, Address, u64);
    unload: c"ompt_callback_device_unload" fn(c_int, u64);
    target: c"ompt_callback_target" fn(TargetKind, c_int, c_int, *mut Data, Id, Address);
    target_emi: c"ompt_callback_target_emi" fn(TargetKind, c_int, c_int, *mut Data, *mut Data, *mut Data, Address);
    data: c"ompt_callback_target_data_op" fn(Id, Id, DataKind, Address, c_int, Address, c_int, usize, Address);
    data_emi: c"ompt_callback_target_data_op_emi"
        fn(c_int, *mut Data, *mut Data, *mut Id, DataKind, Address, c_int, Address, c_int, usize, Address);
    submit: c"ompt_callback_target_submit" fn(Id, Id, c_uint);
    submit_emi: c"ompt_callback_target_submit_emi" fn(c_int, *mut Data, *mut Id, c_uint);
    map: c"ompt_callback_target_map" fn(Id, c_uint, *mut Address, *mut Address, *mut usize, *mut c_uint, Address);
    map_emi: c"ompt_callback_target_map_emi"
        fn(*mut Data, c_uint, *mut Address, *mut Address, *mut usize, *mut c_uint, Address);
}

static TOOL: OnceLock<Tool> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);
/// `omp_get_wtime` less our own clock, in seconds.
static CLOCK_OFFSET: OnceLock<f64> = OnceLock::new();

/// What libomp is to call as its tool starts and ends.
pub static HOOKS: StartResult = StartResult { initialize, finalize, data: AtomicU64::new(0) };

/// # Safety
/// `lookup` is libomp's, which calls this only if it has a tool.
unsafe extern "C" fn initialize(lookup: Lookup, _: c_int, _: *mut Data) -> c_int {
    // SAFETY: the same contract.
    let mut tool = unsafe { Tool::fetch(lookup) };
    // libomp keeps these, but has told the tool that they will never come.
    if ferry_settings::read("FERRY_OMPT_ALL_CALLBACKS") != Some(true) {
        (tool.unload, tool.map, tool.map_emi) = (None, None, None);
    }
    TOOL.get_or_init(|| tool);
    1
}

extern "C" fn finalize(_: *mut Data) {
    FINALIZED.store(true, Ordering::Release);
}

/// The tool, if there is one and libomp has not yet shut it down.
pub fn active() -> Option<&'static Tool> {
    TOOL.get().filter(|_| !FINALIZED.load(Ordering::Acquire))
}

/// Lines our clock up with `omp_get_wtime`.
pub fn set_clock(omp_get_wtime: extern "C" fn() -> f64) {
    // The first call binds symbols, and so is slow.
    omp_get_wtime();
    let offset = omp_get_wtime() - wall_time(Timestamp::now());
    CLOCK_OFFSET.get_or_init(|| offset);
}

/// `time` as `omp_get_wtime` would have given it.
pub fn wall_time(time: Timestamp) -> f64 {
    time.0 as f64 * 1e-9 + CLOCK_OFFSET.get().unwrap_or(&0.0)
}
