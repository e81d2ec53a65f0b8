//! A driver, and the memory that it has pinned, are gone in a forked child and after its exit handlers.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use ferry_plugin::{Error, Result};

/// How many forks lie between the first process and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which a driver was started.
pub struct Process {
    forks: u32,
    ended: &'static AtomicBool,
}

impl Process {
    /// Call it once the driver has started. Exit handlers run last first, so ours then comes just
    /// before the driver's.
    pub fn current() -> Self {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        extern "C" fn at_exit(ended: &AtomicBool) {
            ended.store(true, Ordering::Relaxed);
        }
        unsafe extern "C" {
            fn __cxa_atexit(run: extern "C" fn(&AtomicBool), with: &AtomicBool, owner: &u8) -> i32;
            static __dso_handle: u8;
        }
        static COUNTS_FORKS: Once = Once::new();
        let ended = Box::leak(Box::default());
        // SAFETY: the handlers touch only atomics that live for ever, and the C library forgets
        // them if this library is unloaded. If it has no room for one, we merely lose the check.
        unsafe {
            COUNTS_FORKS.call_once(|| _ = libc::pthread_atfork(None, None, Some(in_child)));
            __cxa_atexit(at_exit, ended, &__dso_handle);
        }
        Self { forks: FORKS.load(Ordering::Relaxed), ended }
    }

    /// Fails unless the driver can still be called.
    #[inline]
    pub fn check(&self) -> Result<()> {
        let problem = if FORKS.load(Ordering::Relaxed) != self.forks {
            "a forked child cannot use the GPU of its parent\nhelp: fork before offloading"
        } else if self.ended.load(Ordering::Relaxed) {
            "the GPU's driver has shut down, as the program is ending\n\
             help: offload from an `atexit` handler, and not from a `destructor` function"
        } else {
            return Ok(());
        };
        Err(Error::Unavailable(problem.to_owned()))
    }
}
