//! One access, as a word of shadow.
//!
//! ```text
//! | 32: time | 17: site | 10: thread | many teams | many threads | writes | 2: rank |
//! ```

use ferry_plugin_vgpu::events::SiteId;

use super::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Record(pub u64);

/// The threads for which an access is atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Plain,
    Team,
    Device,
}

impl Record {
    pub const RANK: u64 = 3;
    pub const WRITES: u64 = 1 << 2;
    /// Other threads of its team made accesses of the same kind, between the same two barriers.
    pub const MANY_THREADS: u64 = 1 << 3;
    /// Other teams made accesses of the same kind.
    pub const MANY_TEAMS: u64 = 1 << 4;
    pub const THREAD_SHIFT: u32 = 5;
    pub const THREAD: u64 = 1023 << Self::THREAD_SHIFT;
    pub const TIME: u64 = !0 << 32;
    const SITE_SHIFT: u32 = 15;
    /// Stands for every site that does not fit.
    const UNKNOWN_SITE: u32 = (1 << 17) - 1;

    /// What is known before the kernel runs. It has no time and no thread.
    pub fn of_site(site: SiteId, writes: bool, rank: Rank) -> Self {
        let site = u64::from(site.0.min(Self::UNKNOWN_SITE)) << Self::SITE_SHIFT;
        Self(site | if writes { Self::WRITES } else { 0 } | rank as u64)
    }

    pub fn by(self, thread: u32, time: Time) -> Self {
        Self(self.0 | u64::from(time) << 32 | u64::from(thread) << Self::THREAD_SHIFT)
    }

    pub fn time(self) -> Time {
        (self.0 >> 32) as Time
    }

    pub fn site(self) -> Option<SiteId> {
        Some(SiteId(self.0 as u32 >> Self::SITE_SHIFT)).filter(|it| it.0 != Self::UNKNOWN_SITE)
    }

    pub fn thread(self) -> u32 {
        ((self.0 & Self::THREAD) >> Self::THREAD_SHIFT) as u32
    }

    pub fn has(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    pub fn writes(self) -> bool {
        self.has(Self::WRITES)
    }

    pub fn rank(self) -> Rank {
        [Rank::Plain, Rank::Team, Rank::Device, Rank::Device][(self.0 & Self::RANK) as usize]
    }

    pub fn is_like(self, other: Self) -> bool {
        (self.0 ^ other.0) & (Self::WRITES | Self::RANK) == 0
    }

    /// Whether every access that conflicts with `other` conflicts with it too.
    pub fn covers(self, other: Self) -> bool {
        self.writes() >= other.writes() && self.rank() <= other.rank()
    }
}
