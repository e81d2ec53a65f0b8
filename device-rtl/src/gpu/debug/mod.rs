//! Assertions, tracing and warnings. Each is behind a test that is constant once the program is
//! linked, so an image without its bit keeps none of its code or text.

/// The path of the enclosing function, followed by `::here`.
macro_rules! function_path {
    () => {{
        fn here() {}
        core::any::type_name_of_val(&here)
    }};
}

/// Traces the enclosing function, from here until it returns.
macro_rules! trace {
    () => {
        let _guard = {
            static SENT: core::sync::atomic::AtomicU32 = core::sync::atomic::AtomicU32::new(0);
            $crate::gpu::debug::trace::Guard::enter(&SENT, file!(), line!(), function_path!())
        };
    };
}

/// With assertions on, ends the program unless the condition holds.
macro_rules! check {
    ($condition:expr) => {
        if $crate::gpu::environment::debugs(ferry_abi::environment::DebugKind::ASSERTIONS) {
            let holds: bool = $condition;
            if !holds {
                $crate::gpu::debug::report::fail_assertion(
                    stringify!($condition).as_bytes(),
                    file!().as_bytes(),
                    line!(),
                    $crate::gpu::debug::function_name(function_path!()),
                );
            }
        }
    };
}

pub mod report;
pub mod trace;

/// The function's own name in the result of `function_path!`.
#[cold]
pub fn function_name(path: &str) -> &[u8] {
    let path = path.as_bytes();
    let path = &path[..path.len().saturating_sub("::here".len())];
    path.rsplit(|&byte| byte == b':').next().unwrap_or(path)
}
