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

/// The last argument of `__kmpc_for_static_loop`, for a loop with `ordered`. flang passes only 0 and 1.
pub const LOOP_IS_ORDERED: u8 = 2;

/// The size of the runtime's stack in shared memory, for locals that other threads may reach.
pub const SHARED_STACK_BYTES: usize = 512;

/// How far before a block the runtime's own `malloc` keeps the size asked for, as a `u64`. The
/// optimiser removes a constant size from the call.
pub const BLOCK_SIZE_DISTANCE: usize = 16;

/// The `!annotation` of each instruction that the runtime runs for its own ends, as opposed to a library
/// function's work on the program's data.
pub const RUNTIME_ANNOTATION: &str = "ferry.runtime";

/// In the names of the device runtime's variables.
pub const RUNTIME_CRATE: &str = "ferry_device_rtl";

/// The operands in the bundle of an `llvm.sideeffect` that is a mark: its number, an address and a value.
pub const MARK_OPERANDS: usize = 3;

/// Named metadata in each image whose runtime has the annotation above and the marks below.
pub const HAS_MARKS: &str = "ferry.marks";

/// Declares [`Mark`] with a way back from its numbers.
macro_rules! marks {
    ($($(#[$doc:meta])* $name:ident = $number:literal,)*) => {
        /// An order that OpenMP promises, or does not, and that the runtime's instructions do not show.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        #[non_exhaustive]
        pub enum Mark {
            $($(#[$doc])* $name = $number,)*
        }

        impl Mark {
            /// The mark with this number.
            pub fn numbered(number: u32) -> Option<Self> {
                match number {
                    $($number => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

marks! {
    /// The thread now holds the lock at the address. The value is 1 if it would have waited for that.
    Locked = 1,
    /// It is about to let go of that lock.
    Unlocking = 2,
    /// With the value 1, the barriers and accesses that follow are the runtime's own, even in code that the
    /// compiler made for it. With 0, they are over.
    OwnWork = 3,
    /// The address has as many `kmp_depend_info` as the value says, for the next task or wait.
    Dependences = 4,
    /// A task begins. The value is 1 if it must run at once.
    TaskBegins = 5,
    /// It ends.
    TaskEnds = 6,
    /// The running task uses something that is its thread's, and so may count on having that to itself.
    TaskIsSerial = 7,
    /// `taskwait`.
    WaitsForChildren = 8,
    /// `taskwait depend`.
    WaitsForDependences = 9,
    /// A `taskgroup` begins.
    GroupBegins = 10,
    /// It ends.
    GroupEnds = 11,
    /// A barrier or the end of a region, where the hardware may have nothing to do.
    WaitsForTasks = 12,
    /// The bytes at the address, as many as the value says, now hold a new variable.
    Fresh = 13,
    /// With the value 1, the threads begin to combine the copies of a reduction. With 0, they have done so.
    Combines = 14,
}

/// The `!annotation` of a load or store that is atomic only so that safe Rust has no undefined behaviour. The
/// program does not mean it to race.
pub const PLAIN_ANNOTATION: &str = "ferry.plain";
