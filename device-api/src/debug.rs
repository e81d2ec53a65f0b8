//! Assertions and tracing, through the device runtime's own.

use core::panic::Location;
use core::sync::atomic::AtomicU32;

unsafe extern "C" {
    /// Whether assertions are on. It is a constant once the image is linked without their bit.
    #[link_name = "__ferry_checks"]
    pub safe fn checks() -> bool;
    fn __ferry_fail(
        text: *const u8,
        bytes: usize,
        file: *const u8,
        file_bytes: usize,
        line: u32,
    ) -> !;
    fn __ferry_trace_entry(
        site: &'static AtomicU32,
        file: *const u8,
        file_bytes: usize,
        line: u32,
        path: *const u8,
        path_bytes: usize,
    );
    safe fn __ferry_trace_exit(site: &'static AtomicU32);
}

/// Ends the kernel, because `condition` was false at the caller's line.
#[track_caller]
#[inline(always)]
pub fn fail(condition: &str) -> ! {
    let (file, line) = (Location::caller().file(), Location::caller().line());
    // SAFETY: each pointer comes with its length.
    unsafe { __ferry_fail(condition.as_ptr(), condition.len(), file.as_ptr(), file.len(), line) }
}

/// Records an entry when it is made, and the exit when it is dropped.
pub struct Guard(&'static AtomicU32);

impl Guard {
    /// `site` belongs to this place in the source, and identifies it.
    #[inline(always)]
    pub fn enter(site: &'static AtomicU32, file: &str, line: u32, path: &str) -> Self {
        // SAFETY: each pointer comes with its length.
        unsafe {
            __ferry_trace_entry(site, file.as_ptr(), file.len(), line, path.as_ptr(), path.len())
        };
        Self(site)
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        __ferry_trace_exit(self.0);
    }
}

/// Ends the kernel unless the condition holds, naming it with its line, team and thread.
#[macro_export]
macro_rules! require {
    ($condition:expr $(,)?) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::private::fail(::core::stringify!($condition))
        }
    }};
}

/// As [`require!`], but only with debug bit 0x1. Without it at build time, nothing of this remains.
#[macro_export]
macro_rules! check {
    ($condition:expr $(,)?) => {
        if $crate::private::checks() {
            $crate::require!($condition)
        }
    };
}

/// With debug bit 0x2, traces the enclosing function from here to the end of the block. Every kernel
/// begins with one.
#[macro_export]
macro_rules! trace {
    () => {
        let _guard = {
            static SITE: ::core::sync::atomic::AtomicU32 = ::core::sync::atomic::AtomicU32::new(0);
            fn here() {}
            let path = ::core::any::type_name_of_val(&here);
            $crate::private::Guard::enter(&SITE, ::core::file!(), ::core::line!(), path)
        };
    };
}
