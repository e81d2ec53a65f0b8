//! The connection to libomp.

use std::ffi::{CStr, c_void};
use std::mem;

use crate::abi::StartResult;
use crate::{regions, tool};

type Connect = Option<unsafe extern "C" fn(*const StartResult)>;
type Clock = Option<extern "C" fn() -> f64>;

/// Asks libomp for its tool, and starts serving that if there is one.
///
/// # Safety
/// `find` returns the address of a symbol of libomp, or null.
pub unsafe fn connect(find: fn(&CStr) -> *mut c_void) {
    // SAFETY: libomp's symbol has this signature, and null stands for `None`.
    let connect = unsafe { mem::transmute::<*mut c_void, Connect>(find(c"ompt_libomp_connect")) };
    if let Some(connect) = connect {
        // SAFETY: libomp keeps the pointer, which is to a static.
        unsafe { connect(&tool::HOOKS) };
    }
    if tool::active().is_none() {
        return;
    }
    // SAFETY: libomp's symbol has this signature, and null stands for `None`.
    let clock = unsafe { mem::transmute::<*mut c_void, Clock>(find(c"omp_get_wtime")) };
    if let Some(clock) = clock {
        tool::set_clock(clock);
    }
    ferry_symbols::caller::want();
    regions::attach();
}
