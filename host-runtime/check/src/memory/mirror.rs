//! The host's side of a mapping: which of its bytes have changed since the device got them.

use std::ops::Range;
use std::slice;

use ferry_runtime::mapping::{HostRange, SourceLocation, Variable};

use super::state::{BY_KERNEL, STALE, VALID, VALUELESS};
use super::{pages, shadow};

/// Bytes that are compared at once, before any is looked at alone.
const BATCH: usize = 1024;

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
    /// Where its attached pointers lead, by their own host addresses.
    pub targets: std::collections::BTreeMap<usize, usize>,
    /// The host's bytes when they were last looked at; none before the two sides have ever agreed.
    seen: Option<Vec<u8>>,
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
            targets: Default::default(),
            seen: None,
        }
    }

    pub fn extent(&self) -> Range<usize> {
        self.device..self.device + self.host.bytes()
    }

    /// The part of `range` that lies in it.
    pub fn overlap(&self, range: &Range<usize>) -> Option<Range<usize>> {
        Some(range.start.max(self.device)..range.end.min(self.extent().end))
            .filter(|it| !it.is_empty())
    }

    /// The host's bytes for a `range` of the device's, unless the host has given them back.
    fn host_bytes<'a>(&self, range: &Range<usize>) -> Option<&'a [u8]> {
        let start = self.host.begin.0 + (range.start - self.device);
        // SAFETY: they are readable. Any that another thread is changing count as old or as new.
        pages::is_readable(&(start..start + range.len()))
            .then(|| unsafe { slice::from_raw_parts(start as *const u8, range.len()) })
    }

    fn device_bytes<'a>(&self, range: &Range<usize>) -> &'a [u8] {
        assert!(self.device <= range.start && range.end <= self.extent().end);
        // SAFETY: the virtual GPU's memory is the process's, and none of its kernels is running.
        unsafe { slice::from_raw_parts(range.start as *const u8, range.len()) }
    }

    /// The two sides agree on `range`, or the device's side is meant to stand.
    pub fn settle(&mut self, range: &Range<usize>) {
        self.is_explained = false;
        if self.is_transient {
            return;
        }
        self.begin_with_initialiser();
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
        self.seen = Some(seen);
    }

    /// Marks the bytes of `range` that the host has changed since the last look.
    pub fn mark_changes(&mut self, range: &Range<usize>) {
        self.begin_with_initialiser();
        let Some(host) = self.seen.as_ref().and_then(|_| self.host_bytes(range)) else { return };
        let (device, offset) = (self.device_bytes(range), range.start - self.device);
        let seen =
            self.seen.iter_mut().flat_map(|seen| seen[offset..][..range.len()].chunks_mut(BATCH));
        for ((seen, host), batch) in seen.zip(host.chunks(BATCH)).zip((0..).step_by(BATCH)) {
            if seen == host {
                continue;
            }
            let start = range.start + batch;
            shadow::edit(start..start + host.len(), |address, states| {
                for (state, at) in states.iter_mut().zip(address - start..) {
                    if seen[at] != host[at] && *state & VALUELESS == 0 {
                        *state = if host[at] == device[batch + at] { VALID } else { STALE };
                    }
                }
            });
            seen.copy_from_slice(host);
        }
    }

    /// Whether the two sides differ anywhere in `range`.
    pub fn differs(&self, range: &Range<usize>, host_is_readable: bool) -> bool {
        let start = self.host.begin.0 + (range.start - self.device);
        // SAFETY: the caller has asked `Mirror::host_is_readable`.
        !host_is_readable
            || unsafe { slice::from_raw_parts(start as *const u8, range.len()) }
                != self.device_bytes(range)
    }

    pub fn host_is_readable(&self) -> bool {
        self.host_bytes(&self.extent()).is_some()
    }
}

fn copy_of(bytes: &[u8]) -> Vec<u8> {
    let mut copy = Vec::<u8>::with_capacity(bytes.len());
    pages::expect_dense(&(copy.as_ptr().addr()..copy.as_ptr().addr() + bytes.len()));
    copy.extend_from_slice(bytes);
    copy
}
