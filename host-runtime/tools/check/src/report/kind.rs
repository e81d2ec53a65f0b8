//! The kinds of bug.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A kind of bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// A kernel reads bytes that the host has since changed.
    StaleData,
    /// A kernel reads bytes that nothing wrote.
    UninitializedRead,
    /// What a kernel wrote is unmapped, neither read nor copied back.
    LostResult,
    /// A copy to the host brings bytes that nothing wrote.
    ClobberedHostData,
    /// A kernel follows a pointer to memory that is not the device's.
    UnmappedPointer,
    /// An access lies before or past its memory.
    OutOfBounds,
    /// An access touches memory that was freed or unmapped.
    UseAfterFree,
    /// Memory is freed again.
    DoubleFree,
    /// An address is freed that was never allocated.
    InvalidFree,
    /// `target update` names data that is not wholly present.
    SkippedUpdate,
    /// The threads of a team do not meet at one barrier.
    DivergentBarrier,
    /// A mapping outlives the program. This is always a note.
    StillMapped,
    /// Two accesses that nothing orders, one of them a write.
    DataRace,
    /// A thread touches another thread's stack.
    PrivateAccess,
    /// The code works on the virtual GPU, but hangs or is undefined on its card.
    HardwareHazard,
    /// The host reads bytes of which a device holds, or held, newer ones.
    StaleHostRead,
    /// The host dereferences device memory.
    HostAccess,
    /// A directive breaks a mapping rule, which ends the program.
    MappingError,
    /// A kernel or a device fails, which ends the program.
    Fault,
    /// A call breaks a rule of CUDA or HIP, or a launch fails unnoticed.
    ApiError,
    /// What a CUDA or HIP call has allocated is never freed. This is always a note.
    MemoryLeak,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::StaleData,
        Self::UninitializedRead,
        Self::LostResult,
        Self::ClobberedHostData,
        Self::UnmappedPointer,
        Self::OutOfBounds,
        Self::UseAfterFree,
        Self::DoubleFree,
        Self::InvalidFree,
        Self::SkippedUpdate,
        Self::DivergentBarrier,
        Self::StillMapped,
        Self::DataRace,
        Self::PrivateAccess,
        Self::HardwareHazard,
        Self::StaleHostRead,
        Self::HostAccess,
        Self::MappingError,
        Self::Fault,
        Self::ApiError,
        Self::MemoryLeak,
    ];

    /// Its name in reports and suppressions.
    pub fn name(self) -> &'static str {
        match self {
            Self::StaleData => "stale-data",
            Self::UninitializedRead => "uninitialized-read",
            Self::LostResult => "lost-result",
            Self::ClobberedHostData => "clobbered-host-data",
            Self::UnmappedPointer => "unmapped-pointer",
            Self::OutOfBounds => "out-of-bounds",
            Self::UseAfterFree => "use-after-free",
            Self::DoubleFree => "double-free",
            Self::InvalidFree => "invalid-free",
            Self::SkippedUpdate => "skipped-update",
            Self::DivergentBarrier => "divergent-barrier",
            Self::StillMapped => "still-mapped",
            Self::DataRace => "data-race",
            Self::PrivateAccess => "private-access",
            Self::HardwareHazard => "hardware-hazard",
            Self::StaleHostRead => "stale-host-read",
            Self::HostAccess => "host-access",
            Self::MappingError => "mapping-error",
            Self::Fault => "fault",
            Self::ApiError => "api-error",
            Self::MemoryLeak => "memory-leak",
        }
    }

    /// Whether it ends the program, and so is reported whichever checks are chosen.
    pub(crate) fn is_fatal(self) -> bool {
        matches!(self, Self::MappingError | Self::Fault)
    }

    /// Whether only the virtual GPU can find it in a kernel.
    pub(crate) fn needs_instrumentation(self) -> bool {
        !self.is_fatal()
            && !matches!(
                self,
                Self::DoubleFree
                    | Self::InvalidFree
                    | Self::SkippedUpdate
                    | Self::StillMapped
                    | Self::ApiError
                    | Self::MemoryLeak
            )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
