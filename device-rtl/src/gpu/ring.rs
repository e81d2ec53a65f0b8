//! The writing end of a ring to the host; [`ferry_abi::extension::ring`] has the protocol.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use ferry_abi::extension::record::Kind;
use ferry_abi::extension::ring::{Header, PREFIX_WORDS};

use super::environment::resources;
use crate::arch;

#[derive(Clone, Copy)]
pub struct Ring(*const Header);

impl Ring {
    pub fn output() -> Self {
        Self(resources().output as _)
    }

    pub fn reports() -> Self {
        Self(resources().reports as _)
    }

    pub fn trace() -> Self {
        Self(resources().trace as _)
    }

    /// Sends one record, and says whether it fitted. `write` runs twice, first to measure it.
    #[inline(always)]
    pub fn send(self, kind: Kind, write: impl Fn(&mut Fields)) -> bool {
        // SAFETY: an address from the host is null, or a ring that outlives the image's kernels.
        let Some(header) = (unsafe { self.0.as_ref() }) else { return false };
        let mut measure = Fields { ring: self, position: 0, end: 0 };
        write(&mut measure);
        let words = PREFIX_WORDS + measure.position;
        let start = header.reserved.fetch_add(words, Relaxed);
        let fits = start + words - header.consumed.load(Relaxed) <= header.capacity;
        if fits {
            let mut fields = Fields { ring: self, position: start + 1, end: start + words };
            fields.number(measure.position << 32 | kind as u64);
            write(&mut fields);
            arch::fence_system();
            self.store(start, header.stamp(start));
        } else {
            header.dropped.fetch_add(1, Relaxed);
        }
        arch::fence_system();
        header.settled.fetch_add(words, Relaxed);
        fits
    }

    fn store(self, position: u64, word: u64) {
        // SAFETY: only `send` leads here, for a ring that exists. Its words follow its header.
        let slot = unsafe { &*self.0.add(1).cast::<AtomicU64>().add((*self.0).index(position)) };
        slot.store(word, Relaxed);
    }
}

/// The fields of a record. Those past its end are only counted.
pub struct Fields {
    ring: Ring,
    position: u64,
    end: u64,
}

impl Fields {
    pub fn number(&mut self, number: u64) {
        if self.position < self.end {
            self.ring.store(self.position, number);
        }
        self.position += 1;
    }

    #[cold]
    pub fn text(&mut self, text: &[u8]) {
        words_of(text).for_each(|word| self.number(word));
    }
}

/// The words of a text field.
pub fn words_of(text: &[u8]) -> impl Iterator<Item = u64> {
    let pack = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    core::iter::once(text.len() as u64).chain(text.chunks(size_of::<u64>()).map(pack))
}
