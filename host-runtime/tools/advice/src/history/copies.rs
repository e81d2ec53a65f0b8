//! Compares each copy with the last one of the same host range.

use super::blocks::{Block, Send, holding};
use super::site::{Likeness, unite};
use super::{Construct, Device, MOST_RANGES, Site, SiteId, construct, visit};
use crate::event::{OnDevice, given};
use crate::{Arguments, Cost, Event, Place};

/// Sends to one block that are watched at a time. Older ones count as used.
const MOST_SENDS: usize = 64;
const MOST_CALLERS: usize = 8;

/// What a host range and its device copy both held after their last copy.
pub struct Contents {
    bytes: u64,
    sample: u64,
    hash: Option<u64>,
    /// Whether a kernel made them.
    is_result: bool,
    /// Whether they have been sent since that.
    is_sent: bool,
    /// The copy that brought them to the host, if keeping the mapping would have spared it.
    outward_leg: Option<(SiteId, Cost)>,
    senders: Vec<SiteId>,
    device_copy: DeviceCopy,
}

struct DeviceCopy {
    address: OnDevice,
    block: u64,
    /// The site that allocated the block.
    owner: Option<SiteId>,
    is_explicit: bool,
    kernels: u64,
    launches: u64,
    other_writes: u64,
    /// What became of it, once that is settled.
    fate: Option<Fate>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Intact,
    Written,
    Unknown,
}

impl Contents {
    /// Settles what became of the device's copy, if that was in `block`, which is being freed.
    pub fn outlive(&mut self, block: &Block, kernels: u64) {
        if self.device_copy.block == block.id {
            self.device_copy.fate = Some(self.device_copy.fate(block, kernels));
        }
    }

    fn compare(&self, about: &Arguments<'_>) -> Likeness {
        match self.hash.zip(about.hash) {
            _ if Some(self.sample) != about.sample => Likeness::Different,
            Some((old, new)) if old == new => Likeness::Same,
            Some(_) => Likeness::SubtlyDifferent,
            None => Likeness::Alike,
        }
    }
}

impl DeviceCopy {
    fn fate(&self, block: &Block, kernels: u64) -> Fate {
        let is_untouched = self.block == block.id
            && self.other_writes == block.other_writes
            && !block.is_touched(self.kernels, kernels);
        self.fate.unwrap_or(if is_untouched { Fate::Intact } else { Fate::Unknown })
    }
}

/// A copy that is large enough for advice, and the device around it.
struct Copy<'a> {
    sites: &'a mut [Site],
    site: SiteId,
    about: &'a Arguments<'a>,
    cost: Cost,
    block: &'a mut Block,
    kernels: u64,
    /// The last copy of the same range, which this one replaces.
    earlier: Option<Contents>,
}

impl Device {
    pub(super) fn read_back(&mut self, about: &Arguments<'_>) {
        let contents = self.contents.get_mut(&about.host).filter(|it| it.bytes == about.bytes);
        if let Some(contents) = contents.filter(|it| it.hash.is_some()) {
            let is_same = contents.hash == about.hash;
            contents.device_copy.fate = Some(if is_same { Fate::Intact } else { Fate::Written });
        }
    }

    pub(super) fn copy(&mut self, sites: &mut [Site], site: SiteId, event: &Event<'_>) {
        let about = &event.arguments;
        let (is_return, is_explicit) = (about.direction == "to-host", about.purpose == "explicit");
        let earlier = about.sample.and_then(|_| self.take_contents(about));
        let Some(block) = holding(&mut self.blocks, about.address) else { return };
        block.is_copied |= is_explicit;
        if is_return && (block.is_exposed || is_explicit) {
            block.sends.clear();
        }
        let is_own_write = !is_return && (is_explicit || about.sample.is_none());
        let Some(sample) = about.sample else {
            block.other_writes += u64::from(is_own_write && about.purpose != "attachment");
            return;
        };

        // A routine may send the same bytes to many places.
        let is_comparable = |it: &Contents| {
            let DeviceCopy { address, block: id, is_explicit: was_explicit, .. } = it.device_copy;
            was_explicit == is_explicit
                && (!is_explicit || (address, id) == (about.address, block.id))
        };
        let earlier = earlier.filter(is_comparable);
        let (cost, kernels) = (Cost::one(about.bytes, event.nanoseconds()), self.kernels);
        let mut copy = Copy { sites, site, about, cost, block, kernels, earlier };
        // Another thread may report a kernel before the copy that it waited for.
        let may_be_used = copy.block.is_exposed && self.last_kernel_end > event.start;
        let (is_result, outward_leg) =
            if is_return { copy.fetch() } else { (copy.send(may_be_used), None) };

        let Copy { block, earlier, .. } = copy;
        block.other_writes += u64::from(is_own_write);
        let is_repeat = |it: &Contents| it.is_sent && it.compare(about).may_be_same();
        let is_sent = !is_return || earlier.as_ref().is_some_and(is_repeat);
        let senders = earlier.map(|it| it.senders).unwrap_or_default();
        let device_copy = DeviceCopy {
            address: about.address,
            block: block.id,
            owner: block.site,
            is_explicit,
            kernels,
            launches: block.launches(kernels),
            other_writes: block.other_writes,
            fate: None,
        };
        let Arguments { bytes, hash, .. } = *about;
        let mut contents =
            Contents { bytes, sample, hash, is_result, is_sent, outward_leg, senders, device_copy };
        if !is_return {
            visit(&mut contents.senders, site);
        }
        self.contents.insert(about.host, contents);
    }

    /// Forgets all that overlaps the range, and returns what was known of just that range.
    fn take_contents(&mut self, about: &Arguments<'_>) -> Option<Contents> {
        if self.contents.len() >= MOST_RANGES {
            self.contents.clear();
        }
        let (start, end) = (about.host, about.host.plus(about.bytes));
        let exact = self.contents.remove(&start).filter(|it| it.bytes == about.bytes);
        while let Some((&other, contents)) = self.contents.range(..end).next_back()
            && other.plus(contents.bytes) > start
        {
            self.contents.remove(&other);
        }
        exact
    }
}

impl Copy<'_> {
    /// Tallies a copy to the device. Returns whether it is of the device's own results.
    fn send(&mut self, may_be_used: bool) -> bool {
        let (site, cost) = (self.site, self.cost);
        let is_fresh = self.is_where_block_was_made();
        self.sites[site].sends += cost;
        self.sites[site].fresh_sends += u64::from(is_fresh);

        let likeness =
            self.earlier.as_ref().map_or(Likeness::Different, |it| it.compare(self.about));
        let is_back = self.earlier.as_ref().is_some_and(|it| it.senders.contains(&site));
        self.watch(likeness, may_be_used);
        if likeness.may_be_same() || is_back {
            self.sites[site].resends.add(likeness, cost);
        } else {
            self.sites[site].first_sends += 1;
        }
        let Some(earlier) = self.earlier.as_ref().filter(|_| likeness.may_be_same()) else {
            return false;
        };
        let callers = &mut self.sites[site].resent_from;
        if self.about.caller_line != 0 && callers.len() < MOST_CALLERS {
            let (file, line) = (given(&self.about.caller_file), Some(self.about.caller_line));
            callers.insert(Place { file, line, function: None });
        }
        let fate = earlier.device_copy.fate(self.block, self.kernels);
        self.sites[site].found_intact |= fate == Fate::Intact;
        self.sites[site].undoes_kernel |= fate == Fate::Written;
        self.sites[site].resent_results += u64::from(earlier.is_result);
        if let Some(owner) = earlier.device_copy.owner.filter(|_| is_fresh) {
            unite(self.sites, [owner, site]);
        }
        if let Some((fetcher, leg)) = earlier.outward_leg.filter(|_| is_fresh) {
            let is_same_line = self.sites[fetcher].place == self.sites[site].place;
            self.sites[if is_same_line { fetcher } else { site }].outward_legs += leg;
        }
        earlier.is_result
    }

    /// Settles the earlier sends that this one overwrites, and starts to watch it.
    fn watch(&mut self, likeness: Likeness, may_be_used: bool) {
        let range = self.about.address..self.about.address.plus(self.about.bytes);
        let mut sends = std::mem::take(&mut self.block.sends);
        sends.retain(|send| !self.block.is_touched(send.kernels_before, self.kernels));
        let is_covered =
            |send: &mut Send| range.start <= send.range.start && send.range.end <= range.end;
        // Of two equal sends only the second is blamed, or the advice would delete both.
        for send in sends.extract_if(.., is_covered).filter(|_| !likeness.may_be_same()) {
            self.sites[send.site].unused_sends += send.cost;
        }
        if !may_be_used && sends.len() < MOST_SENDS {
            sends.push(Send {
                range,
                site: self.site,
                cost: self.cost,
                kernels_before: self.kernels,
            });
        }
        self.block.sends = sends;
    }

    /// Tallies a copy to the host. Returns whether it is of the device's own results, and the copy
    /// if keeping the mapping would spare it.
    fn fetch(&mut self) -> (bool, Option<(SiteId, Cost)>) {
        let (site, cost, about) = (self.site, self.cost, self.about);
        let ends_mapping = construct(about) == Construct::ExitData;
        if let Some(owner) = self.block.site.filter(|_| ends_mapping) {
            unite(self.sites, [owner, site]);
        }
        let ends_mapping = self.is_where_block_was_made() || ends_mapping;
        let tally = &mut self.sites[site];
        tally.returns += cost;

        // If the host has changed its own copy, the old bytes are news to it.
        let is_known =
            |it: &&Contents| it.device_copy.block == self.block.id && about.before == about.sample;
        let earlier = self.earlier.as_ref().filter(is_known);
        let likeness = earlier.map_or(Likeness::Different, |it| it.compare(about));
        match earlier {
            // The last copy of data that kernels do change is right, even if it brings nothing new.
            Some(_) if ends_mapping && self.block.has_results => {}
            Some(_) if likeness.may_be_same() && about.sample == Some(0) => {
                tally.zero_returns += cost
            }
            Some(earlier) if earlier.is_sent => tally.unchanged_returns.add(likeness, cost),
            Some(earlier) => {
                // A kernel that gives the same results again need not always do so.
                let has_run = earlier.device_copy.launches != self.block.launches(self.kernels);
                tally
                    .repeated_returns
                    .add(if has_run { Likeness::Different } else { likeness }, cost);
            }
            None => {}
        }
        match earlier.filter(|_| likeness.may_be_same()) {
            Some(earlier) => (earlier.is_result, None),
            None => {
                self.block.has_results = true;
                (true, ends_mapping.then_some((site, cost)))
            }
        }
    }

    /// Whether the directive of this copy made its block. A member's site then joins its structure's.
    fn is_where_block_was_made(&mut self) -> bool {
        let maps = !matches!(construct(self.about), Construct::Update | Construct::Routine);
        let Some(owner) = self.block.site.filter(|_| maps) else { return false };
        let (ours, theirs) = (&self.sites[self.site], &self.sites[owner]);
        let is_same_place = ours.place == theirs.place && ours.construct == theirs.construct;
        if is_same_place && owner != self.site {
            self.sites[owner].has_members = true;
            unite(self.sites, [owner, self.site]);
        }
        is_same_place
    }
}
