//! A record's globals, in the image as it is loaded here.

use ferry_runtime::LoadedImage;
use ferry_runtime::plugin::DeviceAddr;

use crate::memory::{Memory, WORD_BYTES};
use crate::{Record, Result};

pub struct LiveGlobal {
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

impl LiveGlobal {
    /// `image` was made from `record`, and nothing but its constructors has run.
    pub fn find(record: &Record, image: &LoadedImage, memory: &mut Memory) -> Result<Vec<Self>> {
        let recorded = record.description().globals.iter().zip(&record.global_entries);
        let mut found = Vec::new();
        for ((global, entry), live) in recorded.zip(image.globals()) {
            let read = |&offset: &usize| {
                let mut recorded = [0; WORD_BYTES];
                record.globals.read_at(entry.start + offset, &mut recorded)?;
                // SAFETY: opening the record checked that the word lies in the global.
                let here = unsafe { memory.read_word(live.device + offset)? }.to_ne_bytes();
                Ok(InitialAddress { offset, recorded, here })
            };
            let initial = global.initial_addresses.iter().map(read).collect::<Result<_>>()?;
            found.push(Self { address: live.device, initial_addresses: initial });
        }
        Ok(found)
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
