//! The start and end of a kernel.

use ferry_abi::environment::KernelConfiguration;

use super::mode::{self, Mode};
use super::{Opaque, guard, launch, loops, memory, nesting, parallel, replica, team};
use crate::arch;

/// What `__kmpc_target_init` returns to the threads that run the region.
const RUN_REGION: i32 = -1;

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_target_init(
    configuration: *const KernelConfiguration,
    environment: Opaque,
) -> i32 {
    // SAFETY: the compiler passes the kernel's constant, which starts with this in every release.
    let configuration = unsafe { &*configuration };
    mode::start(configuration);
    trace!();
    check!(arch::block_size() as usize <= arch::MAX_THREADS);

    let mode = Mode::from(configuration.mode);
    if mode == Mode::Generic && arch::thread() != mode::main_thread() {
        nesting::start_worker();
        if configuration.use_generic_state_machine != 0 && arch::thread() < mode::workers() {
            parallel::serve_main_thread();
        }
        return arch::thread().cast_signed();
    }
    nesting::start();
    team::start(mode);
    guard::note_sequential(mode, true);
    loops::last::start();
    replica::start(configuration.max_teams);
    if mode == Mode::Generic || arch::thread() == 0 {
        memory::stack::start();
    }
    launch::start(environment);
    RUN_REGION
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_target_deinit() {
    trace!();
    if mode::current() == Mode::Generic && arch::thread() == mode::main_thread() {
        parallel::dismiss_workers();
    }
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_is_spmd_exec_mode() -> i8 {
    trace!();
    (mode::current() != Mode::Generic).into()
}
