//! The `target` directive.

use std::ffi::{c_int, c_void};

use ferry_runtime::ConstructKind;
use ferry_runtime::abi::launch::KernelArguments;
use ferry_runtime::abi::source::Ident;
use ferry_runtime::plugin::HostAddr;

use crate::directive::Directive;
use crate::fatal::{FAILURE, SUCCESS};
use crate::{compiler, constants};

/// Anything but `SUCCESS` makes the program run the region on the host.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __tgt_target_kernel(
    ident: *const Ident,
    device: i64,
    teams: i32,
    threads: i32,
    key: *const c_void,
    arguments: *const KernelArguments,
) -> c_int {
    // SAFETY: the arguments are the compiler's.
    let nowait = unsafe { compiler::is_nowait(arguments) };
    let directive = Directive { kind: ConstructKind::Target, ident, device, nowait };
    // SAFETY: likewise, and the program keeps the items' memory valid until the region ends.
    let offloaded = unsafe {
        directive.carry_out(|construct| {
            let (clauses, request) =
                compiler::read_launch(arguments, [teams, threads], HostAddr::of(key))?;
            clauses.read_into(construct.items())?;
            compiler::complete_labels(construct, request.key);
            constants::spare(construct.items());
            construct.launch(&request)
        })
    };
    if offloaded { SUCCESS } else { FAILURE }
}

/// Its further parameters are dependences that libomp has already honoured.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_kernel_nowait(
    ident: *const Ident,
    device: i64,
    teams: i32,
    threads: i32,
    key: *const c_void,
    arguments: *const KernelArguments,
) -> c_int {
    // SAFETY: the same contract.
    unsafe { __tgt_target_kernel(ident, device, teams, threads, key, arguments) }
}
