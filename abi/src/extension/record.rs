//! What the rings carry. A field is a *number*, which is one word, or a *text*, which is a word
//! for its length in bytes and then those bytes, little-endian, padded to whole words.

/// Defines an enumeration that crosses to the host as a number.
macro_rules! codes {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$about])* $variant = $code,)*
        }

        impl $name {
            /// The value with this number; `None` if it comes from a later release.
            pub fn from_code(code: u64) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

codes! {
    /// What a record is. It is the low half of the word whose high half is the length.
    Kind {
        /// The format as a text, then a text for each `%s` and a number for each other argument.
        Printf = 1,
        /// Numbers [`Problem`], team, thread, two values and line; texts detail, file and function.
        /// Those that are zero or empty may be missing at the end. The thread traps next.
        Failure = 2,
        /// As `Failure`, but the thread carries on.
        Warning = 3,
        /// Numbers identifier and line; texts file and function. Sent once for each traced function.
        TraceSite = 4,
        /// Numbers site, ticks, and team << 32 | hardware thread << 16 | OpenMP thread.
        TraceEntry = 5,
        /// As `TraceEntry`.
        TraceExit = 6,
        /// A Fortran output statement: number unit, text format (empty if list-directed), then for
        /// each item a number [`Item`] and its value.
        FortranOutput = 7,
        /// A number for the stream, then as `Printf`. A stream is [`STDOUT`], [`STDERR`] or a `FILE *`
        /// of the host's.
        Fprintf = 8,
        /// A number for the stream, and a text.
        Write = 9,
    }
}

codes! {
    /// What a failure or warning is about. The wording is the host's, so images hold none of it.
    Problem {
        /// The detail is an expression that was false.
        Assertion = 1,
        /// The runtime's `malloc` returned null. Values: bytes, [`Purpose`].
        NullMalloc = 2,
        /// An `error` directive; the detail is its message.
        ErrorDirective = 3,
        /// A shared variable went to the heap. Values: its bytes, bytes of the shared stack.
        SharedStackSpill = 4,
        /// A parallel region has fewer threads than it asked for. Values: asked, given.
        FewerThreads = 5,
        /// A parallel region inside another runs on one thread.
        NestedParallel = 6,
        /// A parallel region captures too many variables. Values: how many, the limit.
        TooManyCaptures = 7,
        /// A lane waits for a lock that another lane of its lock-step wave holds.
        LockStep = 8,
        /// The detail names something that kernels cannot do.
        Unsupported = 9,
        /// The program ended itself; the detail says how.
        Stop = 10,
        /// A `copyprivate` variable is too large. Value: the limit in bytes.
        CopyprivateTooLarge = 11,
        /// An allocator whose fallback is to abort ran out. Value: bytes.
        AllocatorExhausted = 12,
        /// Fortran's `STOP` or `ERROR STOP`. Values: whether it is an error, its code; or a detail.
        FortranStop = 13,
        /// As `NullMalloc`, without assertions, and so without values.
        HeapFull = 14,
    }
}

codes! {
    /// Why the runtime wanted memory from the heap.
    Purpose {
        /// A local variable that other threads can reach.
        SharedVariable = 1,
        /// A task's private data.
        Task = 2,
        /// Passing `copyprivate` variables between threads.
        Copyprivate = 3,
        /// An allocator's traits.
        Allocator = 4,
        /// A variable with an `allocate` directive or clause.
        AllocatedVariable = 5,
        /// C++ `new`.
        New = 6,
        /// A Fortran array or output statement.
        Fortran = 7,
    }
}

codes! {
    /// The type of an item in a Fortran output statement.
    Item {
        /// A number, signed.
        Integer = 1,
        /// A number: the bits of an `f32`.
        Real32 = 2,
        /// A number: the bits of an `f64`.
        Real64 = 3,
        /// A number: zero is false.
        Logical = 4,
        /// A text.
        Character = 5,
        /// No value; the next two items are the parts of a complex number.
        Complex = 6,
    }
}

/// The value of `stdout` in device code.
pub const STDOUT: u64 = 1;

/// The value of `stderr` in device code.
pub const STDERR: u64 = 2;

/// Added to the unit of a Fortran output statement that has `ADVANCE='NO'`.
pub const NO_ADVANCE: u64 = 1 << 32;

/// From this bit up, the number that holds an [`Item::Integer`] has its size in bytes, or else zero.
pub const ITEM_BYTES_SHIFT: u32 = 32;

/// The detail of the warning, of [`Problem::Unsupported`], that a kernel has met `cancel`. It matters
/// only to a user who has turned cancellation on.
pub const CANCELLATION: &str = "cancellation";
