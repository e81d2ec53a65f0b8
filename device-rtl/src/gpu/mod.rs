//! The entry points, and the state behind them.
//!
//! An entry point is unsafe because it trusts its caller, be that compiled code or a C program, to
//! keep the contract that LLVM's code generator or the OpenMP specification gives it.
//!
//! State is shaped so that the optimiser can remove it. Most variables are written once in a kernel,
//! which OpenMPOpt forwards to their readers; the rest hide behind a [`storage::Feature`].

#[macro_use]
mod debug;

/// Defines entry points that are one expression each.
macro_rules! forward {
    ($($(#[$attribute:meta])* fn $name:ident $parameters:tt $(-> $result:ty)? = $value:expr;)*) => {$(
        $(#[$attribute])*
        #[unsafe(no_mangle)]
        extern "C" fn $name $parameters $(-> $result)? {
            trace!();
            $value
        }
    )*};
}

/// Makes an entry point that takes callbacks look as if it had unknown callers, until the link has
/// run OpenMPOpt once and dropped this variable.
///
/// Otherwise OpenMPOpt turns its indirect calls into direct calls to every callback in the program.
/// With nested regions that makes it recursive, so that no kernel can inline it.
macro_rules! hide_callers {
    ($entry:ident) => {
        const _: () = {
            #[unsafe(export_name = concat!("__ferry_address_of", stringify!($entry)))]
            static mut ADDRESS: *const () = $entry as _;
        };
    };
}

mod copyprivate;
mod environment;
mod fortran;
mod guard;
mod hardware;
mod icv;
mod kernel;
mod launch;
mod libc;
mod lock;
mod loops;
mod memory;
mod mode;
mod nesting;
mod parallel;
mod query;
mod reduction;
mod replica;
mod ring;
mod rust;
mod status;
mod storage;
mod sync;
mod task;
mod team;
mod team_variables;
mod text;

/// The `ident_t` that most entry points take first.
type Location = *const ferry_abi::source::Ident;

/// Any pointer that the runtime only passes on.
type Opaque = *mut core::ffi::c_void;
