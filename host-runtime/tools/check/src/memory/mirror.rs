//! The host's side of a mapping: which of its bytes have changed since the device got them.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};
use std::{slice, thread};

use ferry_os::lock;
use ferry_runtime::mapping::{HostRange, SourceLocation, Variable};
use ferry_runtime::plugin::HostAddr;

use super::pages::Readable;
use super::ranges::overlap;
use super::state::{BY_KERNEL, NEWER, STALE, UNREAD, VALID, VALUELESS};
use super::{pages, shadow};

/// Bytes that are compared at once, before any is looked at alone.
const BATCH: usize = 1024;
/// A comparison gets a thread for each part of this size, as one core cannot fill the memory bus.
const PART_BYTES: usize = 4 << 20;
const MOST_THREADS: usize = 8;

pub struct Mirror {
    /// The device's number.
    pub owner: usize,
    pub host: HostRange,
    pub device: usize,
    /// The number of the construct that made it.
    pub born_in: u64,
    /// Whether it ends with that construct, so that the host has no chance to change it.
    pub is_transient: bool,
    pub is_global: bool,
    /// Whether the compiler mapped it unasked.
    pub is_implicit: bool,
    /// Whether it was made by `to`, rather than `alloc` or `from`.
    pub began_with_copy: bool,
    /// The latest copy in either direction.
    pub copied_at: Option<&'static SourceLocation>,
    /// The latest `to` and `from` that copied nothing, since the mapping was there and stayed.
    pub idle_to: Option<(&'static SourceLocation, &'static Variable)>,
    pub idle_from: Option<&'static SourceLocation>,
    /// Whether a skipped update or a failed kernel explains whatever is wrong with its contents.
    pub is_explained: bool,
    /// Whether the clause that made it would copy it back.
    pub ends_with_copy: bool,
    /// Its name in the latest clause that lowered its count.
    pub released_as: Option<&'static Variable>,
    /// Whether it is a Fortran array's descriptor, and nothing else.
    pub is_descriptor: bool,
    /// Its attached pointers, in the order of their addresses.
    pub attachments: Vec<Attachment>,
    /// The host's bytes when they were last looked at.
    seen: Option<Vec<u8>>,
    /// Until the two sides have agreed, the host cannot make the device's side stale.
    has_agreed: bool,
}

/// A pointer whose device copy points at device memory.
#[derive(Clone, Copy)]
pub struct Attachment {
    /// Where that copy lies.
    pub device: usize,
    /// What the host's copy held at the time.
    pub host_value: usize,
    /// The key of the block that it leads to.
    pub target: usize,
}

impl Mirror {
    pub fn new(owner: usize, host: HostRange, device: usize) -> Self {
        Self {
            owner,
            host,
            device,
            born_in: 0,
            is_transient: false,
            is_global: false,
            is_implicit: false,
            began_with_copy: false,
            copied_at: None,
            idle_to: None,
            idle_from: None,
            is_explained: false,
            ends_with_copy: false,
            released_as: None,
            is_descriptor: false,
            attachments: Vec::new(),
            seen: None,
            has_agreed: false,
        }
    }

    pub fn extent(&self) -> Range<usize> {
        self.device..self.device + self.host.bytes()
    }

    /// The part of `range` that lies in it.
    pub fn overlap(&self, range: &Range<usize>) -> Option<Range<usize>> {
        Some(overlap(range, &self.extent())).filter(|it| !it.is_empty())
    }

    /// The device's addresses for the part of the host's `range` that lies in it.
    pub fn on_device(&self, range: &Range<usize>) -> Option<Range<usize>> {
        let part = overlap(range, &(self.host.begin.0..self.host.end.0));
        let start = (!part.is_empty()).then(|| self.device + (part.start - self.host.begin.0))?;
        Some(start..start + part.len())
    }

    /// The host's addresses for a `range` of the device's.
    pub fn on_host(&self, range: &Range<usize>) -> Range<usize> {
        let start = self.host.begin.0 + (range.start - self.device);
        start..start + range.len()
    }

    /// What the host had in `range` when it was last looked at.
    pub fn seen(&self, range: &Range<usize>) -> Option<&[u8]> {
        Some(&self.seen.as_ref()?[range.start - self.device..][..range.len()])
    }

    /// Makes sure that [`Mirror::seen`] has an answer.
    pub fn look_at_host(&mut self) {
        if self.seen.is_none() {
            self.seen = self.host_bytes(&self.extent()).map(copy_of);
        }
    }

    pub fn attach(&mut self, attachment: Attachment) {
        match self.attachments.binary_search_by_key(&attachment.device, |it| it.device) {
            Ok(at) => self.attachments[at] = attachment,
            Err(at) => self.attachments.insert(at, attachment),
        }
    }

    pub fn attachments_in(&self, range: &Range<usize>) -> &[Attachment] {
        let before = |end: usize| self.attachments.partition_point(|it| it.device < end);
        &self.attachments[before(range.start)..before(range.end)]
    }

    /// No copy changes an attached pointer, so those in `range` that the host has moved stay stale.
    pub fn mark_moved_pointers(&self, range: &Range<usize>) {
        let attachments = self.attachments_in(range);
        let host = (!attachments.is_empty()).then(|| self.host_bytes(&self.extent())).flatten();
        for Attachment { device, host_value, .. } in attachments {
            let now = host.and_then(|it| it[device - self.device..].first_chunk());
            if now.is_some_and(|&it| usize::from_ne_bytes(it) != *host_value) {
                shadow::fill(*device..device + size_of::<usize>(), STALE);
            }
        }
    }

    /// The host's bytes for a `range` of the device's, unless the host has given them back.
    pub fn host_bytes<'a>(&self, range: &Range<usize>) -> Option<&'a [u8]> {
        readable(self.host.begin + (range.start - self.device), range.len())
    }

    pub fn device_bytes<'a>(&self, range: &Range<usize>) -> &'a [u8] {
        assert!(self.device <= range.start && range.end <= self.extent().end);
        // SAFETY: the virtual GPU's memory is the process's, and no kernel is using this block, unless the
        // program has a race.
        unsafe { slice::from_raw_parts(range.start as *const u8, range.len()) }
    }

    /// The two sides agree on `range`, or the device's side is meant to stand.
    pub fn settle(&mut self, range: &Range<usize>) {
        self.is_explained = false;
        if self.is_transient {
            return;
        }
        self.begin_with_initialiser();
        self.seen.take_if(|_| !self.has_agreed);
        self.has_agreed = true;
        let offset = range.start - self.device;
        let wanted = if self.seen.is_some() { range.clone() } else { self.extent() };
        match (self.host_bytes(&wanted), &mut self.seen) {
            (Some(host), Some(seen)) => seen[offset..][..host.len()].copy_from_slice(host),
            (host, None) => self.seen = host.map(copy_of),
            (None, _) => {}
        }
    }

    /// A `declare target` variable starts with its initialiser on both sides, so any difference is
    /// the host's doing. But each side's pointers are its own.
    fn begin_with_initialiser(&mut self) {
        if !self.is_global || self.seen.is_some() {
            return;
        }
        let Some(host) = self.host_bytes(&self.extent()) else { return };
        let mut seen = copy_of(self.device_bytes(&self.extent()));
        for (own, hosts) in seen.as_chunks_mut().0.iter_mut().zip(host.as_chunks().0) {
            let is_address =
                |word: &[u8; 8]| (1 << 20..1 << 47).contains(&usize::from_ne_bytes(*word));
            if own != hosts
                && is_address(own)
                && is_address(hosts)
                && shadow::get(usize::from_ne_bytes(*own)) != 0
            {
                *own = *hosts;
            }
        }
        // A constructor may well give each side a value of its own.
        shadow::for_each_run(self.extent(), BY_KERNEL, |run| {
            let offsets = run.start - self.device..run.end - self.device;
            seen[offsets.clone()].copy_from_slice(&host[offsets]);
        });
        (self.seen, self.has_agreed) = (Some(seen), true);
    }

    /// Marks the bytes of `range` that the host has changed since the last look.
    pub fn mark_changes(&mut self, range: &Range<usize>, readable: &mut Readable) {
        self.begin_with_initialiser();
        let (device, offset) = (self.device_bytes(range), range.start - self.device);
        let (on_host, has_agreed) = (self.on_host(range), self.has_agreed);
        let Some(seen) = &mut self.seen else { return };
        let (seen, host) = (&mut seen[offset..][..range.len()], HostAddr(on_host.start));
        let threads = threads_for(seen.len());
        if threads == 1 {
            return mark_changes(seen, host, device, has_agreed, readable);
        }
        let share = seen.len().div_ceil(threads);
        let parts = seen.chunks_mut(share).zip(device.chunks(share)).zip((0..).step_by(share));
        let parts = Mutex::new(parts);
        let work = || {
            let take = || lock(&parts).next();
            while let Some(((seen, device), at)) = take() {
                mark_changes(seen, host + at, device, has_agreed, &mut Readable::default());
            }
        };
        thread::scope(|scope| {
            // A thread that cannot be had leaves its part to the others.
            (1..threads).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, work));
            work();
        });
    }

    /// The bytes that kernels wrote and nothing has read, unless the host has the same values anyway.
    pub fn unsaved_results(&self) -> Option<Range<usize>> {
        if shadow::some(self.extent()) & UNREAD == 0 {
            return None;
        }
        let (host, mut differs) = (self.host_bytes(&self.extent()), false);
        let lost = shadow::hull(self.extent(), UNREAD, |run| {
            let offsets = run.start - self.device..run.end - self.device;
            differs = differs || host.is_none_or(|host| host[offsets] != *self.device_bytes(run));
            true
        });
        lost.filter(|_| differs)
    }
}

/// The host's `bytes` at `start`, unless it has given them back.
pub fn readable<'a>(start: HostAddr, bytes: usize) -> Option<&'a [u8]> {
    // SAFETY: they are readable. Any that another thread is changing count as old or as new.
    pages::is_readable(&(start.0..start.0 + bytes))
        .then(|| unsafe { slice::from_raw_parts(start.as_ptr(), bytes) })
}

fn threads_for(bytes: usize) -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    if bytes < 2 * PART_BYTES { 1 } else { (bytes / PART_BYTES).min(MOST_THREADS).min(*CORES) }
}

/// Marks the bytes of `device` whose counterparts at `host` are not as they were `seen`, and brings
/// that up to date.
fn mark_changes(
    seen: &mut [u8],
    host: HostAddr,
    device: &[u8],
    has_agreed: bool,
    known: &mut Readable,
) {
    if !known.has(&(host.0..host.0 + seen.len())) {
        return;
    }
    // SAFETY: as in `readable`.
    let host = unsafe { slice::from_raw_parts(host.as_ptr::<u8>(), seen.len()) };
    let batches = seen.chunks_mut(BATCH).zip(host.chunks(BATCH)).zip(device.chunks(BATCH));
    for ((seen, host), device) in batches.filter(|((seen, host), _)| seen != host) {
        let start = device.as_ptr().addr();
        shadow::edit(start..start + device.len(), |address, states| {
            for (state, at) in states.iter().zip(address - start..) {
                let old = state.load(Relaxed);
                if seen[at] != host[at] && old & VALUELESS == 0 {
                    let new = if host[at] == device[at] { VALID } else { STALE };
                    state.store(if has_agreed { new } else { old & !NEWER }, Relaxed);
                }
            }
        });
        seen.copy_from_slice(host);
    }
}

fn copy_of(bytes: &[u8]) -> Vec<u8> {
    let mut copy = Vec::<u8>::with_capacity(bytes.len());
    pages::expect_dense(&(copy.as_ptr().addr()..copy.as_ptr().addr() + bytes.len()));
    copy.extend_from_slice(bytes);
    copy
}
