//! One host range that is present on a device.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use ferry_abi::map_type::MapType;
use ferry_plugin::{DeviceAddr, Event, HostAddr};
use smallvec::SmallVec;

use crate::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use crate::sync::{Backoff, Mutex, lock};
use crate::{HostRange, Item, SourceLocation, Variable};

/// Names the region that is creating or removing a mapping.
pub(crate) type RegionId = u32;
const NOBODY: RegionId = 0;
/// In place of a creator: the first contents are on their way, behind `Rare::first_contents`.
const IN_FLIGHT: RegionId = 1;
pub(crate) const FIRST_REGION: RegionId = 2;

/// Which of a mapping's two reference counts an item uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// The ordinary one.
    Dynamic,
    /// That of `ompx_hold`, which `target exit data` cannot lower.
    Hold,
}

impl Counter {
    #[inline]
    pub(crate) fn of(item: &Item) -> Self {
        if item.kind.contains(MapType::HOLD) { Self::Hold } else { Self::Dynamic }
    }
}

/// A mapping's reference counts. When both are zero it is on its way out, and never comes back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The ordinary count.
    pub dynamic: u32,
    /// The count of `ompx_hold`.
    pub hold: u32,
}

impl Counts {
    /// A count that no directive changes.
    pub const INFINITE: u32 = u32::MAX;

    /// Whether nothing refers to the mapping any more.
    #[inline]
    pub fn are_zero(self) -> bool {
        self == Self::default()
    }

    #[inline]
    pub(crate) fn with(mut self, counter: Counter, change: impl FnOnce(u32) -> u32) -> Self {
        let count = match counter {
            Counter::Dynamic => &mut self.dynamic,
            Counter::Hold => &mut self.hold,
        };
        if *count != Self::INFINITE {
            *count = change(*count);
        }
        self
    }

    #[inline]
    fn pack(self) -> u64 {
        u64::from(self.hold) << 32 | u64::from(self.dynamic)
    }

    #[inline]
    fn unpack(word: u64) -> Self {
        Self { dynamic: word as u32, hold: (word >> 32) as u32 }
    }
}

/// Whose device memory a mapping uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Its own, which starts `padding` bytes before it.
    Allocated {
        /// Keeps the base of a section or member as aligned as it is on the host.
        padding: u8,
    },
    /// A `declare target` variable of a loaded image.
    Global,
    /// The program's, through `omp_target_associate_ptr`.
    Associated,
}

/// A pointer whose device copy points at device memory. No transfer changes it, on either side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttachedPointer {
    /// The pointer, or the Fortran descriptor that starts with it.
    pub host: HostRange,
    /// Its value on the device.
    pub target: DeviceAddr,
}

/// A host range and its copy on the device.
pub struct Mapping {
    /// The host's bytes; not empty.
    pub host: HostRange,
    /// The start of the array or structure that they are part of.
    pub base: HostAddr,
    /// Where the first of them is on the device.
    pub device: DeviceAddr,
    /// Whose memory that is.
    pub storage: Storage,
    /// The item that made it.
    pub variable: &'static Variable,
    /// The directive that made it.
    pub mapped_at: &'static SourceLocation,
    /// Whether its creator uploads all of it, so that its members need no copy of their own.
    pub(crate) uploaded_whole: bool,
    counts: AtomicU64,
    creator: AtomicU32,
    remover: AtomicU32,
    has_attachments: AtomicBool,
    rare: Mutex<Option<Box<Rare>>>,
}

/// Kept apart, so that a million plain mappings stay small.
#[derive(Default)]
struct Rare {
    attachments: BTreeMap<HostAddr, AttachedPointer>,
    first_contents: Option<Arc<dyn Event>>,
}

impl Mapping {
    /// A mapping of `item` that other regions wait for until `creator` has settled it.
    #[inline]
    pub(crate) fn new(
        item: &Item,
        allocation: DeviceAddr,
        padding: u8,
        mapped_at: &'static SourceLocation,
        creator: RegionId,
    ) -> Self {
        Self {
            host: item.range,
            base: item.base,
            device: allocation + padding.into(),
            storage: Storage::Allocated { padding },
            variable: item.variable,
            mapped_at,
            uploaded_whole: item.kind.contains(MapType::TO),
            counts: AtomicU64::new(Counts::default().with(Counter::of(item), |_| 1).pack()),
            creator: AtomicU32::new(creator),
            remover: AtomicU32::new(NOBODY),
            has_attachments: AtomicBool::new(false),
            rare: Mutex::new(None),
        }
    }

    /// A mapping onto memory that exists already, which no directive removes.
    pub(crate) fn permanent(
        host: HostRange,
        device: DeviceAddr,
        storage: Storage,
        variable: &'static Variable,
    ) -> Self {
        let item = Item::new(host, MapType::empty(), variable);
        let counts = AtomicU64::new(Counts { dynamic: Counts::INFINITE, hold: 0 }.pack());
        Self { storage, counts, ..Self::new(&item, device, 0, SourceLocation::UNKNOWN, NOBODY) }
    }

    /// The device's name for `address`, which may lie outside the mapping, as a base may.
    #[inline]
    pub fn translate(&self, address: HostAddr) -> DeviceAddr {
        self.device + (address - self.host.begin)
    }

    /// The start and size of the device memory that it owns, if it owns any.
    #[inline]
    pub fn allocation(&self) -> Option<(DeviceAddr, usize)> {
        let Storage::Allocated { padding } = self.storage else { return None };
        Some((self.device - usize::from(padding), usize::from(padding) + self.host.bytes()))
    }

    /// Its reference counts at this moment.
    #[inline]
    pub fn counts(&self) -> Counts {
        Counts::unpack(self.counts.load(Acquire))
    }

    /// Changes the counts and returns the new ones, unless the mapping is on its way out.
    #[inline]
    pub(crate) fn change_counts(&self, change: impl Fn(Counts) -> Counts) -> Option<Counts> {
        let changed = |word| (word != 0).then(|| change(Counts::unpack(word)));
        changed(self.counts.fetch_update(AcqRel, Acquire, |w| changed(w).map(Counts::pack)).ok()?)
    }

    #[inline]
    pub(crate) fn is_created_by(&self, region: RegionId) -> bool {
        self.creator.load(Relaxed) == region
    }

    #[inline]
    pub(crate) fn is_removed_by(&self, region: RegionId) -> bool {
        self.remover.load(Relaxed) == region
    }

    #[inline]
    pub(crate) fn set_remover(&self, region: RegionId) {
        self.remover.store(region, Relaxed);
    }

    /// Lets other regions use the mapping, once `first_contents` has passed if there is one.
    #[inline]
    pub(crate) fn settle(&self, first_contents: Option<&Arc<dyn Event>>) {
        let Some(event) = first_contents else { return self.creator.store(NOBODY, Release) };
        lock(&self.rare).get_or_insert_default().first_contents = Some(Arc::clone(event));
        self.creator.store(IN_FLIGHT, Release);
    }

    /// Whether the first contents are known to have arrived.
    #[inline]
    pub(crate) fn is_ready(&self) -> bool {
        self.creator.load(Acquire) == NOBODY
    }

    /// Waits for the first contents. The caller has settled its own mappings, or two regions could
    /// wait for each other.
    #[cold]
    pub(crate) fn wait_until_ready(&self) -> ferry_plugin::Result<()> {
        let mut backoff = Backoff::default();
        while self.creator.load(Acquire) >= FIRST_REGION {
            backoff.pause();
        }
        let event = lock(&self.rare).as_ref().and_then(|rare| rare.first_contents.clone());
        event.map_or(Ok(()), |event| event.wait())?;
        self.mark_ready();
        Ok(())
    }

    /// Records that the first contents have arrived, and gives their event back.
    pub(crate) fn mark_ready(&self) {
        self.creator.store(NOBODY, Release);
        let event = lock(&self.rare).as_mut().and_then(|rare| rare.first_contents.take());
        drop(event);
    }

    /// Remembers an attachment, and tells whether it is news.
    pub(crate) fn attach(&self, pointer: AttachedPointer) -> bool {
        let mut rare = lock(&self.rare);
        let previous = rare.get_or_insert_default().attachments.insert(pointer.host.begin, pointer);
        self.has_attachments.store(true, Release);
        previous != Some(pointer)
    }

    #[inline]
    pub(crate) fn has_attachments(&self) -> bool {
        self.has_attachments.load(Acquire)
    }

    /// The attached pointers that overlap `range`, sorted by address.
    pub fn attachments_in(&self, range: HostRange) -> SmallVec<[AttachedPointer; 2]> {
        lock(&self.rare).as_ref().map_or_else(SmallVec::new, |rare| {
            let before = rare.attachments.range(..range.begin).next_back();
            let within = rare.attachments.range(range.begin..range.end);
            let straddling = before.filter(|(_, pointer)| pointer.host.end > range.begin);
            straddling.into_iter().chain(within).map(|(_, pointer)| *pointer).collect()
        })
    }
}
