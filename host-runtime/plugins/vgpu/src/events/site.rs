//! What is known of an event before the kernel runs.

use std::path::PathBuf;

use ferry_jit::llvm::ir::Instruction;
use serde::{Deserialize, Serialize};

/// The number of a [`Site`] in its image. Numbers count up from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct SiteId(pub u32);

/// An instruction that makes events.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Site {
    /// What it does.
    pub kind: SiteKind,
    /// Whether it is the device runtime's own, and so nothing that the program asked for.
    pub is_runtimes: bool,
    /// Its innermost line in the program's own source. It is not yet set in `Subscriber::wants`.
    pub line: Option<SourceLine>,
    /// A bit for each subscriber that wants it.
    pub(crate) subscribers: u8,
}

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SiteKind {
    /// It touches memory. A copy is two sites.
    Access(Access),
    /// It orders the thread's accesses.
    Fence(Atomicity),
    /// It waits for threads of its team.
    Barrier {
        /// Whether they must all wait at this same instruction.
        is_aligned: bool,
    },
    /// It waits for lanes of its warp.
    Warp {
        /// Whether it orders their accesses too, as a shuffle or a vote does not.
        orders_memory: bool,
    },
    /// It chooses where the thread goes on.
    Branch,
    /// The device runtime tells tools something, by this number.
    Mark(u32),
    /// It ends the thread.
    ThreadEnd,
}

/// How an instruction touches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Access {
    pub reads: bool,
    pub writes: bool,
    pub is_volatile: bool,
    /// `None` for a plain access.
    pub atomicity: Option<Atomicity>,
}

/// The ordering and scope of an atomic access or a fence. A relaxed one neither acquires nor releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Atomicity {
    pub acquires: bool,
    pub releases: bool,
    pub scope: Scope,
}

/// The threads for which something is atomic or ordered, from the fewest to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Scope {
    Thread,
    Warp,
    Team,
    Device,
    System,
}

/// A position in the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceLine {
    /// The file.
    pub path: PathBuf,
    /// From 1.
    pub line: u32,
    /// From 1, or 0 if unknown.
    pub column: u32,
}

impl SourceLine {
    /// The innermost line of `instruction` in the program's own source.
    pub fn of(instruction: Instruction<'_>) -> Option<Self> {
        let mut positions = instruction.source_positions().into_iter();
        let (path, line, column) = positions.find(|it| ferry_symbols::is_programs_own(&it.0))?;
        (line != 0).then_some(Self { path, line, column })
    }
}
