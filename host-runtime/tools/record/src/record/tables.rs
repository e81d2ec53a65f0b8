//! A record's globals and statics, each kind in a file of its own.

use std::ffi::CStr;

use ferry_runtime::plugin::DeviceAddr;

use crate::format::{PartFile, globals};
use crate::{Global, Result};

/// One such file, and where its variables are in it.
#[derive(Debug)]
pub struct Table {
    pub file: PartFile,
    entries: Vec<globals::Entry>,
}

/// One variable, as it was before the launch.
#[derive(Clone, Copy)]
pub struct Saved<'r> {
    pub about: &'r Global,
    pub symbol: &'r CStr,
    pub is_static: bool,
    file: &'r PartFile,
    /// Where it starts in that file, and in the one of the outputs.
    pub start: usize,
}

impl Table {
    pub fn new(file: PartFile) -> Result<Self> {
        Ok(Self { entries: globals::index(&file)?, file })
    }

    /// Its variables, with whatever the JSON file has `described` of them under `key`.
    pub fn complete(&self, described: &[Global], key: &str) -> Result<Vec<Global>> {
        let bare = |entry: &globals::Entry| Global {
            name: entry.name.to_string_lossy().into_owned(),
            bytes: entry.bytes,
            address: DeviceAddr::NULL,
            initial_addresses: Vec::new(),
        };
        let found: Vec<Global> = self.entries.iter().map(bare).collect();
        if described.is_empty() {
            return Ok(found);
        }
        let agrees = |(ours, found): (&Global, &Global)| {
            let fits = |&offset: &usize| offset % 8 == 0 && offset / 8 < found.bytes / 8;
            (&ours.name, ours.bytes) == (&found.name, found.bytes)
                && ours.initial_addresses.is_sorted()
                && ours.initial_addresses.iter().all(fits)
        };
        if described.len() != found.len() || !described.iter().zip(&found).all(agrees) {
            return Err(self
                .file
                .error(format_args!("its globals are not the {key} of the JSON file")));
        }
        Ok(described.to_vec())
    }

    /// `described` is the result of [`Table::complete`].
    pub fn saved<'r>(
        &'r self,
        described: &'r [Global],
        is_static: bool,
    ) -> impl Iterator<Item = Saved<'r>> {
        described.iter().zip(&self.entries).map(move |(about, entry)| Saved {
            about,
            symbol: &entry.name,
            is_static,
            file: &self.file,
            start: entry.start,
        })
    }

    /// Checks that `outputs` is laid out as this is.
    pub fn matching(&self, outputs: PartFile) -> Result<PartFile> {
        if globals::index(&outputs)? != self.entries {
            return Err(outputs.error("its globals are not those of the input"));
        }
        Ok(outputs)
    }
}

impl Saved<'_> {
    pub fn read_at(&self, offset: usize, buffer: &mut [u8]) -> Result<()> {
        self.file.read_at(self.start + offset, buffer)
    }

    /// Shows `visit` each chunk of it, with its offset there.
    pub fn read_chunks(&self, visit: impl FnMut(usize, &mut [u8]) -> Result<()>) -> Result<()> {
        self.file.read_chunks(self.start, self.about.bytes, visit)
    }
}
