//! The reading end of a ring; [`ferry_abi::extension::ring`] has the protocol.

use std::hash::{BuildHasher, RandomState};
use std::slice;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ferry_abi::extension::record::Kind;
use ferry_abi::extension::ring::{Header, PREFIX_WORDS};
use ferry_plugin::{Device, DeviceAddr, MemoryKind, Result};

use crate::memory::Allocation;

const WORD_BYTES: usize = size_of::<u64>();

/// The kind that the host gives a record which it has read, but cannot yet release.
const ALREADY_READ: u64 = 0;

/// A ring in pinned memory.
pub struct Ring {
    memory: Allocation,
    words: usize,
    reader: Reader,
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
        Ok(Self { memory, words, reader: Reader::default() })
    }

    pub fn address(&self) -> DeviceAddr {
        self.memory.address()
    }

    pub fn bytes(&self) -> usize {
        self.words * WORD_BYTES
    }

    /// Every complete record that has not been taken before.
    pub fn take(&mut self) -> Batch {
        let header = self.address().on_host().as_ptr::<Header>();
        // SAFETY: `new` laid the memory out so, and the device changes it only through atomics.
        let (header, words) =
            unsafe { (&*header, slice::from_raw_parts(header.add(1).cast(), self.words)) };
        self.reader.take(header, words)
    }
}

/// What was sent between two readings.
#[derive(Default)]
pub struct Batch {
    /// In the order that they were begun.
    pub records: Vec<Record>,
    /// How many more did not fit.
    pub dropped: u64,
}

#[derive(Default)]
struct Reader {
    dropped: u64,
}

impl Reader {
    fn take(&mut self, header: &Header, words: &[AtomicU64]) -> Batch {
        // In this order, equal counts prove that no writer was at work below `reserved`.
        let settled = header.settled.load(Acquire);
        let reserved = header.reserved.load(Acquire);
        let mut consumed = header.consumed.load(Relaxed);
        if reserved == consumed {
            return Batch::default();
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
        let dropped = header.dropped.load(Relaxed).wrapping_sub(self.dropped);
        self.dropped = self.dropped.wrapping_add(dropped);
        Batch { records, dropped }
    }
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
