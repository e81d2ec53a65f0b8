//! The runtime's start and end, and the tools that the environment turns on.

use std::sync::{Once, OnceLock};

use ferry_record::RecordOptions;
use ferry_runtime::Runtime;

use crate::{Error, Result};

/// Attaches, once, the tools that variables such as `LIBOMPTARGET_PROFILE` ask for. This crate does
/// so by itself; only code that drives `ferry-runtime` directly has to call it, before it adds a
/// device.
pub fn attach_tools() -> Result<()> {
    static OUTCOME: OnceLock<Result<()>> = OnceLock::new();
    let attach = || {
        Runtime::get();
        ferry_profile::attach_from_environment();
        let is_checked = ferry_check::attach_from_environment();
        if let Some(options) = RecordOptions::from_environment() {
            if is_checked {
                let refusal = "a run cannot be both checked and recorded\n\
                               help: record it first, and then check the program or the record";
                return Err(Error::Request(refusal.to_owned()));
            }
            ferry_record::start_recording(options).map_err(|it| Error::Request(it.to_string()))?;
        }
        Ok(())
    };
    OUTCOME.get_or_init(attach).clone()
}

/// The runtime of a Rust process.
pub(crate) fn runtime() -> Result<&'static Runtime> {
    extern "C" fn shut_down() {
        Runtime::get().shut_down(false);
    }

    static REGISTERED: Once = Once::new();
    // SAFETY: the handler is an ordinary function.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(shut_down) });
    attach_tools().map(|()| Runtime::get())
}
