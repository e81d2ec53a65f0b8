//! A record's globals and statics, in the image as it is loaded here.

use ferry_runtime::LoadedImage;
use ferry_runtime::plugin::DeviceAddr;

use crate::memory::{Memory, WORD_BYTES};
use crate::record::Saved;
use crate::statics::Finder;
use crate::{Global, Record, Result};

/// Invariant: the image has as many bytes at `address` as the record has of it.
pub struct LiveGlobal<'r> {
    pub saved: Saved<'r>,
    pub address: DeviceAddr,
    /// Such as the entries of a table of functions. In order of offset.
    initial_addresses: Vec<InitialAddress>,
}

/// An address that loading the image put in a global.
struct InitialAddress {
    offset: usize,
    recorded: [u8; WORD_BYTES],
    here: [u8; WORD_BYTES],
}

impl<'r> LiveGlobal<'r> {
    /// All globals, and the statics that this device can find. `image` was made from `record`, and
    /// nothing but its constructors has run.
    pub fn find(
        record: &'r Record,
        image: &LoadedImage,
        statics: &Finder<'_>,
        memory: &mut Memory,
    ) -> Result<Vec<Self>> {
        let mut globals = image.globals().iter();
        let mut found = Vec::new();
        for saved in record.saved() {
            let Global { name, bytes, .. } = saved.about;
            let address = match saved.is_static {
                true => statics.find(name).filter(|it| it.bytes == *bytes).map(|it| it.address),
                false => globals.next().map(|global| global.device),
            };
            let Some(address) = address else { continue };
            let read = |&offset: &usize| {
                let mut recorded = [0; WORD_BYTES];
                saved.read_at(offset, &mut recorded)?;
                // SAFETY: opening the record checked that the word lies in the global.
                let here = unsafe { memory.read_word(address + offset)? }.to_ne_bytes();
                Ok(InitialAddress { offset, recorded, here })
            };
            let initial = saved.about.initial_addresses.iter().map(read).collect::<Result<_>>()?;
            found.push(Self { saved, address, initial_addresses: initial });
        }
        Ok(found)
    }

    /// Gives it its recorded contents.
    ///
    /// # Safety
    /// The image is still loaded, and no work is using it.
    pub unsafe fn restore(&self, memory: &mut Memory) -> Result<()> {
        self.saved.read_chunks(|start, chunk| {
            self.translate(start, chunk);
            // SAFETY: the chunk lies in the global, and the caller vouches for the rest.
            unsafe { memory.update(self.address + start, chunk) }
        })
    }

    /// Gives the initial addresses in the recorded `chunk` at `start` the values that they have here.
    pub fn translate(&self, start: usize, chunk: &mut [u8]) {
        let first = self.initial_addresses.partition_point(|it| it.offset < start);
        for InitialAddress { offset, recorded, here } in &self.initial_addresses[first..] {
            match chunk.get_mut(offset - start..).and_then(<[u8]>::first_chunk_mut) {
                Some(word) if word == recorded => *word = *here,
                Some(_) => {}
                None => break,
            }
        }
    }
}
