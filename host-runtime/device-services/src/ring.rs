//! The reading end of a ring; [`ferry_abi::extension::ring`] has the protocol.

use std::hash::{BuildHasher, RandomState};
use std::slice;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ferry_abi::extension::record::Kind;
use ferry_abi::extension::ring::{Header, NULL_MALLOC, PREFIX_WORDS};
use ferry_plugin::{Device, DeviceAddr, MemoryKind, Result};

use crate::memory::Allocation;

const WORD_BYTES: usize = size_of::<u64>();

/// The kind that the host gives a record which it has read, but cannot yet release.
const ALREADY_READ: u64 = 0;

/// A ring in pinned memory.
pub struct Ring {
    memory: Allocation,
    words: usize,
    /// How many dropped records have been told of.
    dropped: AtomicU64,
}

impl Ring {
    /// A ring of at least `bytes`; `purpose` is what sets that size.
    pub fn new(device: &Arc<dyn Device>, bytes: u64, purpose: &str) -> Result<Self> {
        let words = (bytes as usize).div_ceil(WORD_BYTES).next_power_of_two();
        let total = words.saturating_mul(WORD_BYTES).saturating_add(size_of::<Header>());
        let memory = Allocation::new(device, total, MemoryKind::Host, purpose)?;
        let salt = RandomState::new().hash_one(memory.address());
        let header = Header { capacity: words as u64, salt, ..Header::default() };
        // SAFETY: the host reaches pinned memory at its device address, and this is still unshared.
        unsafe { memory.address().on_host().as_ptr::<Header>().write(header) };
        Ok(Self { memory, words, dropped: AtomicU64::new(0) })
    }

    #[inline]
    pub fn address(&self) -> DeviceAddr {
        self.memory.address()
    }

    pub fn bytes(&self) -> usize {
        self.words * WORD_BYTES
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: `new` wrote it, and the device changes it only through atomics.
        unsafe { &*self.address().on_host().as_ptr() }
    }

    /// The words that writers have claimed so far.
    #[inline]
    pub fn reserved(&self) -> u64 {
        self.header().reserved.load(Acquire)
    }

    /// The words that [`Self::take`] has finished with.
    pub fn consumed(&self) -> u64 {
        self.header().consumed.load(Relaxed)
    }

    /// Whether a kernel has marked it with [`NULL_MALLOC`].
    pub fn has_null_malloc(&self) -> bool {
        self.header().dropped.load(Relaxed) & NULL_MALLOC != 0
    }

    /// Every complete record that has not been taken before. One thread may take at a time.
    pub fn take(&self) -> Batch {
        let first = self.address().on_host().as_ptr::<Header>().wrapping_add(1);
        // SAFETY: that many words follow the header, and the device changes them only through atomics.
        let words = unsafe { slice::from_raw_parts(first.cast(), self.words) };
        let records = take_records(self.header(), words);
        let dropped = self.header().dropped.load(Relaxed);
        Batch { records, dropped: dropped.wrapping_sub(self.dropped.swap(dropped, Relaxed)) }
    }
}

/// What was sent between two readings.
pub struct Batch {
    /// In the order that they were begun.
    pub records: Vec<Record>,
    /// How many more did not fit.
    pub dropped: u64,
}

fn take_records(header: &Header, words: &[AtomicU64]) -> Vec<Record> {
    // In this order, equal counts prove that no writer was at work below `reserved`.
    let settled = header.settled.load(Acquire);
    let reserved = header.reserved.load(Acquire);
    let mut consumed = header.consumed.load(Relaxed);
    // Only a stray kernel could take the counts this far, where sums would overflow.
    if reserved.max(consumed) > u64::MAX / 2 {
        return Vec::new();
    }
    let word = |position: u64| &words[position as usize & (words.len() - 1)];
    let end = reserved.min(consumed + words.len() as u64);
    let mut records = Vec::new();
    let mut position = consumed;
    while position + PREFIX_WORDS <= end {
        if word(position).load(Acquire) != header.stamp(position) {
            position += 1;
            continue;
        }
        let prefix = word(position + 1).load(Relaxed);
        let (kind, length) = (prefix & u64::from(u32::MAX), prefix >> 32);
        let next = end.min(position + PREFIX_WORDS + length);
        if kind != ALREADY_READ {
            let fields = (position + PREFIX_WORDS..next).map(|at| word(at).load(Relaxed));
            records.push(Record { kind: Kind::from_code(kind), words: fields.collect() });
            word(position + 1).store(length << 32 | ALREADY_READ, Relaxed);
        }
        // A hole before this record may be a writer still at work, whose span must be kept.
        if position == consumed {
            consumed = next;
        }
        position = next;
    }
    header.consumed.store(if settled == reserved { reserved } else { consumed }, Release);
    records
}

/// One message from a device thread.
pub struct Record {
    /// `None` if it comes from a later release.
    pub kind: Option<Kind>,
    words: Vec<u64>,
}

impl Record {
    pub fn fields(&self) -> Fields<'_> {
        Fields(&self.words)
    }
}

/// The unread fields of a record. A stray kernel can write anything, so past its end every number
/// is zero and every text is empty.
pub struct Fields<'a>(pub &'a [u64]);

impl Fields<'_> {
    pub fn number(&mut self) -> u64 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn bytes(&mut self) -> Vec<u8> {
        let length = self.number() as usize;
        let (words, rest) = self.0.split_at(length.div_ceil(WORD_BYTES).min(self.0.len()));
        self.0 = rest;
        words.iter().flat_map(|word| word.to_le_bytes()).take(length).collect()
    }

    pub fn text(&mut self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Model {
        header: Header,
        words: [AtomicU64; 16],
    }

    impl Model {
        fn new() -> Self {
            Self {
                header: Header { capacity: 16, salt: 0x5a17, ..Header::default() },
                words: Default::default(),
            }
        }

        fn reserve(&self) -> u64 {
            self.header.reserved.fetch_add(3, Relaxed)
        }

        fn finish(&self, start: u64, value: u64) {
            let record = [self.header.stamp(start), 1 << 32 | Kind::Printf as u64, value];
            (start..)
                .zip(record)
                .for_each(|(at, word)| self.words[self.header.index(at)].store(word, Relaxed));
            self.header.settled.fetch_add(3, Relaxed);
        }

        fn take(&self) -> Vec<u64> {
            take_records(&self.header, &self.words).iter().map(|it| it.fields().number()).collect()
        }
    }

    #[test]
    fn a_slow_writer_keeps_its_place_and_nothing_is_read_twice() {
        let ring = Model::new();
        for round in 0..10 {
            let (slow, quick) = (ring.reserve(), ring.reserve());
            ring.finish(quick, round);
            assert_eq!((ring.take(), ring.header.consumed.load(Relaxed)), (vec![round], slow));
            ring.finish(slow, 100 + round);
            assert_eq!((ring.take(), ring.take()), (vec![100 + round], vec![]));
        }
    }

    #[test]
    fn counts_that_a_kernel_has_overwritten_give_nothing() {
        let ring = Model::new();
        ring.header.consumed.store(u64::MAX, Relaxed);
        assert_eq!(ring.take(), []);
    }
}
