//! Device memory: who can reach it, and whether anyone used it.
//!
//! What a kernel reads is not seen. So a block counts as used by every kernel from the moment that
//! one could know its address, since that kernel may have stored it for the others.

use std::collections::BTreeMap;

use super::site::unite;
use super::{Device, MOST_RANGES, Site, SiteId, visit};
use crate::event::{Host, OnDevice};
use crate::{Arguments, Cost, Event};

#[derive(Default)]
pub struct Block {
    /// Unlike its address, this is never reused.
    pub id: u64,
    bytes: u64,
    host: Host,
    /// The site that allocated it. A `declare target` variable has none.
    pub site: Option<SiteId>,
    cost: Cost,
    pub is_explicit: bool,
    /// Whether kernels may know its address.
    pub is_exposed: bool,
    /// Whether they may do so without being given it.
    is_linked: bool,
    /// Whether code that is not seen may use it.
    is_lent: bool,
    /// Whether a routine has copied to or from it.
    pub is_copied: bool,
    /// Whether a copy has shown that kernels change it.
    pub has_results: bool,
    kernels_before: u64,
    launches_given: u64,
    /// Writes that are not in the device's `contents`.
    pub other_writes: u64,
    /// What was sent to it and may yet turn out unused.
    pub sends: Vec<Send>,
}

pub struct Send {
    pub range: std::ops::Range<OnDevice>,
    pub site: SiteId,
    pub cost: Cost,
    pub kernels_before: u64,
}

impl Block {
    /// Whether anything can have read or written it since the device had run `then` kernels.
    pub fn is_touched(&self, then: u64, now: u64) -> bool {
        self.is_lent || (self.is_exposed && now > then)
    }

    /// A count that grows whenever a kernel that is meant to use it runs.
    pub fn launches(&self, kernels: u64) -> u64 {
        if self.is_linked { kernels } else { self.launches_given }
    }

    /// Tallies what was never used, now that it is too late.
    pub fn conclude(&self, sites: &mut [Site], kernels: u64) {
        for send in self.sends.iter().filter(|send| !self.is_touched(send.kernels_before, kernels))
        {
            sites[send.site].unused_sends += send.cost;
        }
        let is_used = self.is_copied || self.is_touched(self.kernels_before, kernels);
        if let Some(site) = self.site.filter(|_| !is_used) {
            sites[site].unused_allocations += self.cost;
        }
    }
}

pub fn holding(blocks: &mut BTreeMap<OnDevice, Block>, address: OnDevice) -> Option<&mut Block> {
    let (start, block) = blocks.range_mut(..=address).next_back()?;
    (address.0 - start.0 < block.bytes).then_some(block)
}

impl Device {
    pub(super) fn kernel(&mut self, event: &Event<'_>) {
        self.kernels += 1;
        self.last_kernel_end = self.last_kernel_end.max(event.start + event.duration);
        for &address in &event.arguments.uses {
            if let Some(block) = self.blocks.get_mut(&address) {
                block.is_exposed = true;
                block.launches_given += 1;
            }
        }
    }

    pub(super) fn attach(&mut self, address: OnDevice) {
        if let Some(block) = self.blocks.get_mut(&address) {
            (block.is_exposed, block.is_linked) = (true, true);
        }
    }

    pub(super) fn lend(&mut self, address: OnDevice) {
        self.attach(address);
        if let Some(block) = self.blocks.get_mut(&address) {
            block.is_lent = true;
        }
    }

    pub(super) fn read_by_copy(&mut self, address: OnDevice) {
        if let Some(block) = holding(&mut self.blocks, address) {
            block.is_copied = true;
            block.sends.clear();
        }
    }

    pub(super) fn declare(&mut self, about: &Arguments<'_>) {
        self.insert(about, None);
        self.attach(about.address);
    }

    pub(super) fn allocate(&mut self, sites: &mut [Site], site: SiteId, about: &Arguments<'_>) {
        let (cost, is_explicit) = (Cost::one(about.bytes, about.ns), about.purpose == "explicit");
        self.insert(about, Some(site));
        let is_repeat = if is_explicit {
            if self.has_libraries {
                self.lend(about.address)
            } else {
                self.attach(about.address)
            }
            let freed = self.freed_sizes.get_mut(&about.bytes).filter(|freed| **freed > 0);
            freed.map(|freed| *freed -= 1).is_some()
        } else {
            if self.mapped_by.len() >= MOST_RANGES {
                self.mapped_by.clear();
            }
            let visitors = self.mapped_by.entry((about.host, about.bytes)).or_default();
            let (latest, is_back) = visit(visitors, site);
            sites[site].new_ranges += u64::from(latest.is_none());
            // In a loop this chains all the sites that map the range.
            if let Some(latest) = latest.filter(|_| is_back) {
                unite(sites, [latest, site]);
            }
            latest.is_some()
        };
        sites[site].allocations += cost;
        if is_repeat {
            sites[site].reallocations += cost;
        }
    }

    fn insert(&mut self, about: &Arguments<'_>, site: Option<SiteId>) {
        self.blocks_made += 1;
        let block = Block {
            id: self.blocks_made,
            bytes: about.bytes,
            host: about.host,
            site,
            cost: Cost::one(about.bytes, about.ns),
            is_explicit: about.purpose == "explicit",
            kernels_before: self.kernels,
            ..Block::default()
        };
        self.blocks.insert(about.address, block);
    }

    pub(super) fn free(&mut self, sites: &mut [Site], about: &Arguments<'_>) {
        let Some(mut block) = self.blocks.remove(&about.address) else { return };
        block.cost.nanoseconds = block.cost.nanoseconds.saturating_add(about.ns);
        block.conclude(sites, self.kernels);
        if let Some(site) = block.site.map(|site| &mut sites[site]) {
            if site.reallocations.count > 0 {
                site.reallocations += Cost { count: 0, bytes: 0, nanoseconds: about.ns };
            }
            if about.deleted != 0 && site.deleted_at.is_none() {
                site.deleted_at = Some(about.place());
            }
        }
        if block.is_explicit {
            if self.freed_sizes.len() >= MOST_RANGES {
                self.freed_sizes.clear();
            }
            *self.freed_sizes.entry(block.bytes).or_default() += 1;
            return;
        }
        let end = block.host.plus(block.bytes);
        for (_, contents) in self.contents.range_mut(block.host..end) {
            contents.outlive(&block, self.kernels);
        }
    }
}
