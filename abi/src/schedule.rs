//! The schedules that a loop asks of the device runtime. They are LLVM's `sched_type`, but for the last.

/// `schedule(static, chunk)`.
pub const STATIC_CHUNKED: i32 = 33;
/// `schedule(static)`.
pub const STATIC: i32 = 34;
/// `schedule(runtime)`.
pub const RUNTIME: i32 = 37;
/// `schedule(auto)`.
pub const AUTO: i32 = 38;
/// `schedule(simd: static, chunk)`.
pub const STATIC_SIMD: i32 = 45;
/// `schedule(simd: runtime)`.
pub const RUNTIME_SIMD: i32 = 47;
/// Added to each of the above in a loop with `ordered`.
pub const ORDERED: i32 = 32;
/// `dist_schedule(static, chunk)`.
pub const DISTRIBUTE_CHUNKED: i32 = 91;
/// `dist_schedule(static)`.
pub const DISTRIBUTE: i32 = 92;
/// Chunks dealt across every thread of the grid.
pub const GRID_CHUNKED: i32 = 93;
/// Every team gets the whole loop, for an inner one that is [`GRID_CHUNKED`] with chunks of 1.
pub const DISTRIBUTE_WHOLE: i32 = 1093;

/// `schedule` without `monotonic` and `nonmonotonic`.
pub const fn without_modifiers(schedule: i32) -> i32 {
    schedule & !(1 << 29 | 1 << 30)
}
