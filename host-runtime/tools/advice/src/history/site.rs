//! What is known of one clause.

use std::collections::BTreeSet;

use crate::{Cost, Place};

/// The position of a site in its process's list.
pub type SiteId = usize;

/// One item of one directive, on one device. Without names, one host address stands for an item.
#[derive(Debug, Default)]
pub struct Site {
    pub place: Place,
    pub expression: Option<String>,
    pub construct: Construct,
    /// Sites that handle the same data lead to the same site. See [`group_of`].
    pub(super) link: SiteId,
    /// The size of its largest copy or allocation.
    pub bytes: u64,

    pub sends: Cost,
    /// Sends that gave a new mapping its first contents.
    pub fresh_sends: u64,
    /// Sends of data that this site had not sent before, and that the device did not have.
    pub first_sends: u64,
    /// Sends of what the device had, or had when it was last mapped.
    pub resends: Repeats,
    /// The calls of its function that made needless ones, as far as they are known.
    pub resent_from: BTreeSet<Place>,
    /// How many of those were of the device's own results.
    pub resent_results: u64,
    /// Whether a resend was seen to find the device's copy as it was left, or seen to undo a kernel.
    pub found_intact: bool,
    pub undoes_kernel: bool,
    /// Copies to the host that only came back.
    pub outward_legs: Cost,
    pub unused_sends: Cost,

    pub returns: Cost,
    /// Returns of what the host had sent.
    pub unchanged_returns: Repeats,
    /// Returns of what was already returned.
    pub repeated_returns: Repeats,
    /// Returns of zeros over zeros. Such as error flags, they say nothing about other runs.
    pub zero_returns: Cost,

    pub allocations: Cost,
    pub reallocations: Cost,
    pub unused_allocations: Cost,
    /// How many different host ranges it was the first to allocate for.
    pub new_ranges: u64,
    /// Whether it allocates for a structure, whose members have sites of their own.
    pub has_members: bool,
    /// Where `delete` removed its mapping.
    pub deleted_at: Option<Place>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Construct {
    #[default]
    Target,
    EnterData,
    ExitData,
    Update,
    /// `omp_target_alloc` or `omp_target_memcpy`.
    Routine,
}

/// How a copy compares with the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    Same,
    /// Their samples are the same, and one of them has no hash.
    Alike,
    /// Their samples are the same, but their hashes are not.
    SubtlyDifferent,
    Different,
}

impl Likeness {
    pub fn may_be_same(self) -> bool {
        matches!(self, Self::Same | Self::Alike)
    }
}

/// The copies of a site that could be compared with an earlier one.
#[derive(Debug, Default)]
pub struct Repeats {
    same: Cost,
    alike: Cost,
    sample_misled: bool,
    different: u64,
    streak: u64,
    /// The most that differed one after another.
    pub longest_streak: u64,
}

impl Repeats {
    pub fn add(&mut self, likeness: Likeness, cost: Cost) {
        match likeness {
            Likeness::Same => self.same += cost,
            Likeness::Alike => self.alike += cost,
            _ => self.different += 1,
        }
        self.sample_misled |= likeness == Likeness::SubtlyDifferent;
        self.streak = if likeness.may_be_same() { 0 } else { self.streak + 1 };
        self.longest_streak = self.longest_streak.max(self.streak);
    }

    /// Samples count only at a site where hashes have always borne them out.
    pub fn is_estimated(&self) -> bool {
        self.alike.count > 0 && self.same.count > 0 && !self.sample_misled
    }

    /// Whether they all look the same, but no two were compared in full.
    pub fn is_doubtful(&self) -> bool {
        self.alike.count > 0 && self.same.count + self.different == 0
    }

    pub fn needless(&self) -> Cost {
        if self.is_estimated() { self.same + self.alike } else { self.same }
    }

    pub fn needed(&self) -> u64 {
        self.different + if self.is_estimated() { 0 } else { self.alike.count }
    }
}

/// The first of the sites that handle the same data as `site`.
pub fn group_of(sites: &[Site], mut site: SiteId) -> SiteId {
    while sites[site].link != site {
        site = sites[site].link;
    }
    site
}

pub(super) fn unite(sites: &mut [Site], pair: [SiteId; 2]) {
    let groups = pair.map(|site| group_of(sites, site));
    let first = groups[0].min(groups[1]);
    pair.into_iter().chain(groups).for_each(|site| sites[site].link = first);
}
