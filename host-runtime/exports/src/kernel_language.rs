//! The `<<<teams, threads>>>` launch of CUDA and HIP sources built with `-foffload-via-llvm`.

use std::cell::RefCell;
use std::ffi::{c_uint, c_void};
use std::ptr;

use ferry_runtime::abi::launch::{KernelArguments, LaunchFlags, PackedArguments};

use crate::directive::NO_IDENT;
use crate::launch::__tgt_target_kernel;

#[derive(Clone, Copy)]
#[repr(C)]
struct Dim3([u32; 3]);

struct Configuration {
    teams: Dim3,
    threads: Dim3,
    shared_bytes: usize,
    stream: *mut c_void,
}

thread_local! {
    /// A stack, since the arguments of one launch may hold another.
    static CONFIGURATIONS: RefCell<Vec<Configuration>> = const { RefCell::new(Vec::new()) };
}

#[unsafe(no_mangle)]
extern "C" fn __llvmPushCallConfiguration(
    teams: Dim3,
    threads: Dim3,
    shared_bytes: usize,
    stream: *mut c_void,
) -> c_uint {
    let configuration = Configuration { teams, threads, shared_bytes, stream };
    CONFIGURATIONS.try_with(|stack| stack.borrow_mut().push(configuration)).is_err().into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __llvmPopCallConfiguration(
    teams: *mut Dim3,
    threads: *mut Dim3,
    shared_bytes: *mut usize,
    stream: *mut *mut c_void,
) -> c_uint {
    let Ok(Some(last)) = CONFIGURATIONS.try_with(|stack| stack.borrow_mut().pop()) else {
        return 1;
    };
    // SAFETY: the compiler passes its own variables.
    unsafe {
        (*teams, *threads, *shared_bytes, *stream) =
            (last.teams, last.threads, last.shared_bytes, last.stream);
    }
    0
}

/// It has finished when this returns, so every stream's order holds.
#[unsafe(no_mangle)]
unsafe extern "C" fn llvmLaunchKernel(
    key: *const c_void,
    Dim3(teams): Dim3,
    Dim3(threads): Dim3,
    packed: *const PackedArguments,
    shared_bytes: usize,
    _stream: *mut c_void,
) -> c_uint {
    let arguments = KernelArguments {
        version: 3,
        count: 0,
        bases: ptr::null_mut(),
        begins: packed.cast(),
        sizes: ptr::null(),
        types: ptr::null(),
        names: ptr::null(),
        mappers: ptr::null(),
        trip_count: 0,
        flags: LaunchFlags::PACKED_ARGUMENTS,
        teams,
        threads,
        dynamic_shared_bytes: shared_bytes.try_into().unwrap_or(u32::MAX),
    };
    // SAFETY: the parameters are as the compiler packed them.
    unsafe { __tgt_target_kernel(NO_IDENT, 0, 0, 0, key, &arguments) }.cast_unsigned()
}
