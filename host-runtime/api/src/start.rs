//! The runtime's start and end in a Rust process.

use std::sync::Once;

use ferry_runtime::Runtime;

/// The runtime, with the tools that the environment asks for.
pub fn runtime() -> &'static Runtime {
    extern "C" fn shut_down() {
        Runtime::get().shut_down(false);
    }

    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // SAFETY: the handler is an ordinary function. If there is no room for it, profiles and
        // reports merely lack their ending.
        unsafe { libc::atexit(shut_down) };
    });
    Runtime::get()
}
