//! What the device runtime leaves in an image for tools that instrument it. An optimised image has
//! no other trace of these facts, and none of them costs an instruction.

/// An attribute on each AMDGPU barrier that threads may reach at different instructions.
pub const UNALIGNED_BARRIER: &str = "ferry.unaligned";

/// Metadata on the `atomicrmw add` by which a thread arrives at a barrier for only the first threads
/// of its team. Thread 0 adds what the others' ones leave of [`BARRIER_PERIOD`].
pub const COUNTED_ARRIVAL: &str = "ferry.arrival";

/// What the arrivals at one such barrier add up to.
pub const BARRIER_PERIOD: u32 = 1024;

/// The NVPTX barrier that does the same job for whole warps.
pub const REGION_BARRIER: u32 = 1;

/// An attribute on each call of `malloc` for a local variable or for the runtime itself.
pub const OWN_ALLOCATION: &str = "ferry.own";

/// How far before a block the runtime's own `malloc` keeps the size asked for, as a `u64`. The
/// optimiser removes a constant size from the call.
pub const BLOCK_SIZE_DISTANCE: usize = 16;

/// The `!annotation` of each instruction that the runtime runs for its own ends, as opposed to a library
/// function's work on the program's data.
pub const RUNTIME_ANNOTATION: &str = "ferry.runtime";

/// The operands in the bundle of an `llvm.sideeffect` that is a mark: its number, an address and a value.
pub const MARK_OPERANDS: usize = 3;
