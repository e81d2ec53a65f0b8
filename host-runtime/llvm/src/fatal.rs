//! Turns LLVM's fatal errors into ordinary ones.
//!
//! LLVM has one handler for the process, and no way to ask for it. So ours is installed only in a
//! libLLVM that we have just loaded, and outside our own calls it acts as LLVM does without one.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

struct FatalError(String);

/// LLVM ends the process if this returns.
pub unsafe extern "C-unwind" fn handle(reason: *const c_char) {
    // SAFETY: LLVM passes a C string.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy().into_owned();
    if IS_CATCHING.get() {
        panic::resume_unwind(Box::new(FatalError(reason)));
    }
    _ = writeln!(io::stderr(), "LLVM ERROR: {reason}");
}

/// Runs `work`. After an error, whatever it was changing must be neither used nor freed.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let was_catching = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    outcome.map_err(|payload| match payload.downcast::<FatalError>() {
        Ok(error) => error.0,
        Err(other) => panic::resume_unwind(other),
    })
}
