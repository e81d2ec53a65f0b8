//! The mappings that touch one shard's granules, arranged for few cache misses.
//!
//! A mapping no longer than a page is listed under each of the one or two pages that it touches,
//! found by hash. Longer ones are few, and are in a tree.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::mem;
use std::ops::RangeInclusive;
use std::sync::Arc;

use ferry_plugin::HostAddr;
use rustc_hash::FxHashMap;

use crate::{HostRange, Mapping};

const PAGE_BITS: u32 = 12;
const PAGE_BYTES: usize = 1 << PAGE_BITS;

#[derive(Default)]
pub(crate) struct Listing {
    /// By page number; none is empty.
    pages: FxHashMap<usize, Page>,
    /// The last page that was emptied, kept for its capacity.
    spare: Page,
    /// By first address.
    long: BTreeMap<HostAddr, Arc<Mapping>>,
}

/// In order of address.
type Page = Vec<Part>;

/// The bytes of one page that a mapping holds.
struct Part {
    begin: u16,
    end: u16,
    mapping: Arc<Mapping>,
}

/// The pages that a range, which is not empty, touches.
#[inline]
fn pages_of(range: HostRange) -> RangeInclusive<usize> {
    range.begin.0 >> PAGE_BITS..=range.end.0.wrapping_sub(1) >> PAGE_BITS
}

/// The offsets at which `range` begins and ends within a page that it touches.
#[inline]
fn clip(range: HostRange, page: usize) -> (u16, u16) {
    let start = page << PAGE_BITS;
    (range.begin.0.saturating_sub(start) as u16, (range.end.0 - start).min(PAGE_BYTES) as u16)
}

/// The index of the first part that ends after `offset`. Guessing it by proportion usually touches
/// one cache line, where halving touches several.
#[inline]
fn first_after(page: &[Part], offset: u16) -> usize {
    // A frame's few arrays lie together, and the processor learns the branches of a scan.
    const FEW_PARTS: usize = 12;
    let is_before = |part: &Part| part.end <= offset;
    if page.len() <= FEW_PARTS {
        return page.iter().take_while(|it| is_before(it)).count();
    }
    let guess = (page.len() * usize::from(offset)) >> PAGE_BITS;
    match page.get(guess) {
        Some(part) if is_before(part) => guess + 1 + page[guess + 1..].partition_point(is_before),
        _ if page[..guess].last().is_none_or(is_before) => guess,
        _ => page[..guess].partition_point(is_before),
    }
}

#[inline]
fn overlapping_part(number: usize, page: &[Part], range: HostRange) -> Option<&Arc<Mapping>> {
    let (begin, end) = clip(range, number);
    page.get(first_after(page, begin)).filter(|part| part.begin < end).map(|part| &part.mapping)
}

impl Listing {
    /// A mapping that overlaps `range`, which is not empty. Mappings never overlap each other, so
    /// if one holds all of `range`, this is it.
    #[inline(always)]
    pub(crate) fn overlapping(&self, range: HostRange) -> Option<&Arc<Mapping>> {
        let numbers = pages_of(range);
        if numbers.start() == numbers.end() {
            let page = self.pages.get(numbers.start());
            let short = page.and_then(|page| overlapping_part(*numbers.start(), page, range));
            return short.or_else(|| self.overlapping_long(range));
        }
        self.overlapping_long(range).or_else(|| self.search_pages(range))
    }

    #[inline]
    fn overlapping_long(&self, range: HostRange) -> Option<&Arc<Mapping>> {
        if self.long.is_empty() { None } else { self.search_long(range) }
    }

    fn search_long(&self, range: HostRange) -> Option<&Arc<Mapping>> {
        let (_, mapping) = self.long.range(..range.end).next_back()?;
        (mapping.host.end > range.begin).then_some(mapping)
    }

    /// Goes through the range's pages or through ours, whichever are fewer.
    fn search_pages(&self, range: HostRange) -> Option<&Arc<Mapping>> {
        let mut numbers = pages_of(range);
        if numbers.end() - numbers.start() < self.pages.len() {
            return numbers
                .find_map(|number| overlapping_part(number, self.pages.get(&number)?, range));
        }
        let mut within = self.pages.iter().filter(|(number, _)| numbers.contains(number));
        within.find_map(|(&number, page)| overlapping_part(number, page, range))
    }

    /// Adds a mapping that overlaps no other.
    #[inline]
    pub(crate) fn add(&mut self, mapping: &Arc<Mapping>) {
        if mapping.host.bytes() > PAGE_BYTES {
            self.long.insert(mapping.host.begin, Arc::clone(mapping));
            return;
        }
        for number in pages_of(mapping.host) {
            let (begin, end) = clip(mapping.host, number);
            let page = self.pages.entry(number).or_insert_with(|| mem::take(&mut self.spare));
            if page.capacity() == 0 {
                // Scattered mappings have a page each.
                page.reserve_exact(1);
            }
            page.insert(
                first_after(page, begin),
                Part { begin, end, mapping: Arc::clone(mapping) },
            );
        }
    }

    /// Removes a mapping that was added.
    #[inline]
    pub(crate) fn remove(&mut self, mapping: &Mapping) {
        if mapping.host.bytes() > PAGE_BYTES {
            self.long.remove(&mapping.host.begin);
            return;
        }
        for number in pages_of(mapping.host) {
            let Entry::Occupied(mut page) = self.pages.entry(number) else { continue };
            let index = first_after(page.get(), clip(mapping.host, number).0);
            page.get_mut().remove(index);
            if page.get().is_empty() {
                self.spare = page.remove();
            }
        }
    }

    /// Every mapping, in no order, and some twice.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Mapping>> {
        self.pages.values().flatten().map(|part| &part.mapping).chain(self.long.values())
    }
}
