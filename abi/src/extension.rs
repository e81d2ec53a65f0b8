//! What Ferry's device runtime shares with the host beyond LLVM's environments: a heap, and rings
//! that carry output, reports and traces.
//!
//! Programs and records embed the device runtime, so this is a public interface. Fields, record
//! kinds and problems are only ever added; any other change needs a new [`VERSION`].

pub mod marks;
pub mod printf;
pub mod record;
pub mod ring;

use core::ffi::CStr;

use crate::environment::DebugKind;

/// The device runtime's [`Extension`].
pub const EXTENSION_SYMBOL: &CStr = c"__ferry_extension";

/// Present in images whose program may print, fail or allocate with no debug feature on. The device
/// runtime defines it in all of them, and the JIT takes it from those that never read [`Resources`].
pub const USES_SERVICES_SYMBOL: &CStr = c"__ferry_uses_services";

/// The layout that this crate describes.
pub const VERSION: u32 = 1;

/// The image describes itself in the first fields, and the host fills in the last.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Extension {
    /// [`VERSION`] when the device runtime was built.
    pub version: u32,
    /// Not zero if `malloc` is the device runtime's own, and so needs [`Resources::heap`].
    pub needs_heap: u32,
    /// Device address of the program's `-fopenmp-target-debug` value.
    pub compiled_debug_kind: *const DebugKind,
    /// Written by the host.
    pub resources: Resources,
}

/// What the host provides. Each address is zero where it provides nothing.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Resources {
    /// The [`ring::Header`] for the program's own output.
    pub output: u64,
    /// The [`ring::Header`] for failures, warnings and trace sites, which nothing can crowd out.
    pub reports: u64,
    /// The [`ring::Header`] for trace events.
    pub trace: u64,
    /// The heap: `heap_words` zeroed `u64`s of bitmap, then [`HEAP_BYTES_PER_WORD`] bytes for each.
    pub heap: u64,
    /// Words in the heap's bitmap; a multiple of [`HEAP_WORD_MULTIPLE`].
    pub heap_words: u64,
    /// A thread is traced if any of these holds it.
    pub traced: [Selection; SELECTIONS],
}

impl Resources {
    /// Nothing at all.
    pub const NONE: Self = Self {
        output: 0,
        reports: 0,
        trace: 0,
        heap: 0,
        heap_words: 0,
        traced: [Selection::NONE; SELECTIONS],
    };
}

/// Bytes of heap for which one word of its bitmap accounts.
pub const HEAP_BYTES_PER_WORD: usize = 2048;

/// Keeps the memory that follows the heap's bitmap aligned to 16 bytes.
pub const HEAP_WORD_MULTIPLE: usize = 2;

/// Length of [`Resources::traced`].
pub const SELECTIONS: usize = 8;

/// Some threads of some teams. Each pair is the first and the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Selection {
    /// The teams.
    pub teams: [u32; 2],
    /// The threads of each.
    pub threads: [u32; 2],
}

impl Selection {
    /// No thread.
    pub const NONE: Self = Self { teams: [1, 0], threads: [1, 0] };

    /// Whether this thread is one of them.
    pub fn holds(&self, team: u32, thread: u32) -> bool {
        let within = |[first, last]: [u32; 2], number| (first..=last).contains(&number);
        within(self.teams, team) && within(self.threads, thread)
    }
}

const _: () = assert!(size_of::<Extension>() == 184);
