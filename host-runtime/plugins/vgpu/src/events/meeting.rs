//! The threads at one barrier or warp operation.

use super::{Backtrace, SiteId};
use crate::run::{Group, all_have, bits};

/// Threads of one team that wait for each other.
#[derive(Clone, Copy)]
pub struct Meeting<'a> {
    pub(crate) group: &'a Group,
    pub(crate) warp_size: u32,
    /// By thread: one more than its site, or zero.
    pub(crate) sites: &'a [u32],
    pub(crate) backtrace: &'a dyn Fn(u32) -> Backtrace,
}

impl Meeting<'_> {
    /// Those that came, from the lowest.
    pub fn threads(&self) -> impl Iterator<Item = u32> + use<'_> {
        let warps = self.group.lanes.iter().zip(0..);
        warps.flat_map(move |(&lanes, warp)| {
            bits(lanes).map(move |it| warp * self.warp_size + it as u32)
        })
    }

    /// How many came.
    pub fn count(&self) -> u32 {
        self.group.lanes.iter().map(|lanes| lanes.count_ones()).sum()
    }

    /// How many a barrier is for, if that is not the whole team. Threads that have ended are not awaited.
    pub fn wanted(&self) -> Option<u32> {
        self.group.wanted
    }

    /// Whether they can go on. If not, the launch fails with a deadlock.
    pub fn is_complete(&self) -> bool {
        self.group.is_complete
    }

    /// The instruction at which one of the threads waits.
    pub fn site(&self, thread: u32) -> Option<SiteId> {
        self.sites[thread as usize].checked_sub(1).map(SiteId)
    }

    /// Whether all of them wait at `site`.
    pub fn are_all_at(&self, site: SiteId) -> bool {
        let mut warps = self.group.lanes.iter().zip(self.sites.chunks(self.warp_size as usize));
        warps.all(|(&lanes, sites)| {
            all_have(lanes, u64::from(site.0) + 1, |lane| sites[lane].into())
        })
    }

    /// How it came there.
    pub fn backtrace(&self, thread: u32) -> Backtrace {
        (self.backtrace)(thread)
    }
}
