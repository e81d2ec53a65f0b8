//! Which host ranges are present on one device.
//!
//! The address space is cut into granules, and each granule belongs to one shard. A mapping is
//! listed in the shard of every granule that it touches. So a lookup takes one lock, and threads
//! that work on different memory rarely take the same one.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::{array, iter};

use ferry_plugin::{DeviceAddr, HostAddr};
use smallvec::SmallVec;

use crate::history::History;
use crate::listing::Listing;
use crate::sync::{Mutex, MutexGuard, lock};
use crate::{Counts, HostRange, Mapping, SourceLocation, Storage, Unmapped, Variable};

const SHARDS: usize = u64::BITS as usize;
const GRANULE_BITS: u32 = 16;

/// The mappings of one device.
pub struct Table {
    shards: Box<[Shard; SHARDS]>,
    /// The first address and the base of each mapping whose base lies outside it.
    outlying_bases: Mutex<BTreeMap<HostAddr, HostAddr>>,
    /// The mappings whose device address the host has been given, and their sizes.
    lent: Mutex<BTreeMap<DeviceAddr, (usize, Weak<Mapping>)>>,
    has_lent: AtomicBool,
}

/// Aligned so that no two locks share a cache line, nor the line prefetched with it.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    mappings: Listing,
    history: History,
}

#[inline]
fn shard_of_granule(granule: usize) -> usize {
    // Stacks and heap arenas lie at multiples of large powers of two, so all bits must count.
    granule.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SHARDS.ilog2())
}

/// The shards that a range touches, in the order in which their locks are taken.
#[inline(always)]
fn shards_of(range: HostRange) -> impl Iterator<Item = usize> {
    let first = range.begin.0 >> GRANULE_BITS;
    let granules = (range.end.0.saturating_sub(1) >> GRANULE_BITS).saturating_sub(first) + 1;
    let mut set = match granules {
        1 => 1 << shard_of_granule(first),
        ..SHARDS => (0..granules).fold(0, |set, n| set | 1 << shard_of_granule(first + n)),
        _ => u64::MAX,
    };
    iter::from_fn(move || {
        let shard = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        shard
    })
}

#[inline]
fn has_outlying_base(mapping: &Mapping) -> bool {
    !(mapping.host.begin..mapping.host.end).contains(&mapping.base)
}

impl Default for Table {
    fn default() -> Self {
        Self {
            shards: Box::new(array::from_fn(|_| Shard::default())),
            lent: Mutex::default(),
            has_lent: AtomicBool::new(false),
            outlying_bases: Mutex::default(),
        }
    }
}

impl Table {
    /// Notes that `use_device_addr` or `use_device_ptr` has given the host the address of `mapping`.
    pub(crate) fn lend(&self, mapping: &Arc<Mapping>) {
        self.has_lent.store(true, Relaxed);
        let mut lent = lock(&self.lent);
        let entry = (mapping.host.bytes(), Arc::downgrade(mapping));
        if lent.insert(mapping.device, entry).is_none() && lent.len().is_power_of_two() {
            lent.retain(|_, it| it.1.strong_count() != 0);
        }
    }

    /// Whether `range`, which the program takes for the host's, lies in the device memory of such a mapping.
    #[inline]
    pub(crate) fn is_lent(&self, range: HostRange) -> bool {
        let begin = DeviceAddr::shared(range.begin);
        self.has_lent.load(Relaxed) && {
            let lent = lock(&self.lent);
            let live = lent.range(..=begin).rfind(|(_, (_, mapping))| mapping.strong_count() != 0);
            live.is_some_and(|(first, (bytes, _))| begin.0 - first.0 < *bytes as u64)
        }
    }

    #[inline]
    fn listing(&self, shard: usize) -> MutexGuard<'_, Contents> {
        lock(&self.shards[shard].0)
    }

    #[inline]
    fn listing_at(&self, address: HostAddr) -> MutexGuard<'_, Contents> {
        self.listing(shard_of_granule(address.0 >> GRANULE_BITS))
    }

    /// Whether `address` lies in a mapping.
    #[inline]
    pub fn is_present(&self, address: HostAddr) -> bool {
        let byte = HostRange::new(address, 0).or_first_byte();
        byte.is_some_and(|byte| self.listing_at(address).mappings.overlapping(byte).is_some())
    }

    /// The device's name for `address`, if that lies in a mapping.
    pub fn translate(&self, address: HostAddr) -> Option<DeviceAddr> {
        let byte = HostRange::new(address, 0).or_first_byte()?;
        self.listing_at(address).mappings.overlapping(byte).map(|it| it.translate(address))
    }

    /// What `describe` makes of each mapping, in order of address. It must not use the table.
    pub fn describe_all<T>(&self, describe: impl Fn(&Mapping) -> T) -> Vec<T> {
        let mut all = BTreeMap::new();
        for shard in 0..SHARDS {
            for mapping in self.listing(shard).mappings.iter() {
                all.entry(mapping.host.begin).or_insert_with(|| describe(mapping));
            }
        }
        all.into_values().collect()
    }

    /// Maps `host`, which is not empty, onto memory that exists already, until it is withdrawn.
    /// The error is the range and device address of a mapping that is in the way.
    pub fn declare(
        &self,
        host: HostRange,
        device: DeviceAddr,
        storage: Storage,
        variable: &'static Variable,
    ) -> Result<Arc<Mapping>, (HostRange, DeviceAddr)> {
        let mapping = Arc::new(Mapping::permanent(host, device, storage, variable));
        self.insert(&mapping).map(|()| mapping)
    }

    /// Removes the mapping that [`Table::declare`] made at `begin` with this `storage`, unless
    /// `ompx_hold` keeps it.
    pub fn withdraw(&self, begin: HostAddr, storage: Storage) -> Option<Arc<Mapping>> {
        let found = self.find(HostRange::new(begin, 0));
        let mapping = found.filter(|it| it.host.begin == begin && it.storage == storage)?;
        let unless_held =
            |counts: Counts| if counts.hold == 0 { Counts::default() } else { counts };
        mapping.change_counts(unless_held).filter(|counts| counts.are_zero())?;
        self.remove(&mapping, SourceLocation::UNKNOWN);
        Some(mapping)
    }

    /// A mapping that overlaps `range`; for an empty range, the one that its address points into.
    #[inline]
    pub(crate) fn find(&self, range: HostRange) -> Option<Arc<Mapping>> {
        let range = range.or_first_byte()?;
        shards_of(range).find_map(|shard| self.listing(shard).mappings.overlapping(range).cloned())
    }

    /// The nearest mapping whose extended range, from its base to its bytes, holds the unmapped
    /// `address`. Thus `p` finds `p[10:10]`.
    pub(crate) fn find_by_base(&self, address: HostAddr) -> Option<Arc<Mapping>> {
        if address.is_null() {
            return None;
        }
        let bases = lock(&self.outlying_bases);
        let copied = |(&begin, &base)| (begin, base);
        let below = bases.range(..address).next_back().map(copied);
        let above = bases.range(address..).next().map(copied);
        drop(bases);
        let above = above.filter(|&(_, base)| base <= address);
        let (begin, _) = above.or(below.filter(|&(_, base)| address <= base))?;
        self.find(HostRange::new(begin, 0))
    }

    /// Adds a mapping, unless another overlaps it.
    #[inline]
    pub(crate) fn insert(&self, mapping: &Arc<Mapping>) -> Result<(), (HostRange, DeviceAddr)> {
        let mut listings = SmallVec::<[_; 2]>::new();
        for shard in shards_of(mapping.host) {
            let listing = self.listing(shard);
            if let Some(other) = listing.mappings.overlapping(mapping.host) {
                return Err((other.host, other.device));
            }
            listings.push(listing);
        }
        if has_outlying_base(mapping) {
            lock(&self.outlying_bases).insert(mapping.host.begin, mapping.base);
        }
        listings.iter_mut().for_each(|listing| listing.mappings.add(mapping));
        Ok(())
    }

    /// Removes a mapping whose counts the caller took to zero.
    #[inline]
    pub(crate) fn remove(&self, mapping: &Mapping, unmapped_at: &'static SourceLocation) {
        // First, while no successor can have its address.
        if has_outlying_base(mapping) {
            lock(&self.outlying_bases).remove(&mapping.host.begin);
        }
        for shard in shards_of(mapping.host) {
            let mut listing = self.listing(shard);
            listing.mappings.remove(mapping);
            listing.history.record(mapping, unmapped_at);
        }
    }

    /// The mapping that last held part of `range`, if that is still known.
    pub(crate) fn last_unmapped(&self, range: HostRange) -> Option<Unmapped> {
        let range = range.or_first_byte()?;
        let latest_in = |listing: MutexGuard<'_, Contents>| listing.history.latest(range);
        latest_in(self.listing_at(range.begin))
            .or_else(|| shards_of(range).find_map(|shard| latest_in(self.listing(shard))))
    }
}
