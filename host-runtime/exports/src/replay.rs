//! The two entry points of LLVM's replay tool.

use std::ffi::c_int;

use ferry_settings::stderr;

use crate::fatal::FAILURE;

fn refuse(name: &str) -> c_int {
    stderr::warn(format_args!("{name}: this build of Ferry cannot record or replay kernels"));
    FAILURE
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_activate_record_replay() -> c_int {
    refuse("__tgt_activate_record_replay")
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_target_kernel_replay() -> c_int {
    refuse("__tgt_target_kernel_replay")
}
