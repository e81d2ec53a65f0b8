//! LLVM's format: a few files with one stem, in one folder.
//!
//! The JSON file is removed first and written last, so a record is either whole or absent.

use std::hash::Hasher;
use std::path::{Path, PathBuf};

use ferry_runtime::plugin::DeviceAddr;
use twox_hash::XxHash3_64;

use super::json::{self, Seal, Seals};
use super::{Contents, Format, OpenRecord, Part, Sink, draft, globals, stem};
use crate::hex::Hex;
use crate::memory::Memory;
use crate::{Description, Result};

pub struct Files {
    pub folder: PathBuf,
}

struct Written {
    json: PathBuf,
    seals: Seals,
}

impl Format for Files {
    fn save_inputs(
        &mut self,
        description: &Description,
        serial: Option<u64>,
        contents: &mut dyn Contents,
    ) -> Result<Box<dyn OpenRecord>> {
        let stem = stem(&description.kernel, description.grid, description.dynamic_shared_bytes);
        let serial = serial.map(|serial| format!("_{serial}")).unwrap_or_default();
        let json = self.folder.join(format!("{stem}{serial}.json"));
        let mut record = Written { json, seals: Seals::new() };
        record.remove()?;
        record.write_inputs(description, contents).inspect_err(|_| _ = record.remove())?;
        Ok(Box::new(record))
    }
}

impl Written {
    fn remove(&self) -> Result<()> {
        Part::ALL.iter().try_for_each(|part| draft::remove(&part.beside(&self.json)))
    }

    fn write_inputs(&mut self, about: &Description, contents: &mut dyn Contents) -> Result<()> {
        self.write_sealed(Part::Image, |sink| sink(contents.image()))?;
        if let Some(bitcode) = contents.bitcode() {
            self.write_sealed(Part::Bitcode, |sink| sink(bitcode))?;
        }
        self.write_sealed(Part::Globals, |sink| globals::write(&about.globals, contents, sink))?;
        if !about.statics.is_empty() {
            self.write_sealed(Part::Statics, |sink| {
                globals::write(&about.statics, contents, sink)
            })?;
        }
        self.write_sealed(Part::Input, |sink| contents.read_snapshot(sink))?;
        self.write_json(about)
    }

    fn write_sealed(
        &mut self,
        part: Part,
        produce: impl FnOnce(Sink<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut size, mut checksum) = (0, XxHash3_64::new());
        draft::write(&part.beside(&self.json), |sink| {
            produce(&mut |bytes| {
                size += bytes.len();
                checksum.write(bytes);
                sink(bytes)
            })
        })?;
        self.seals.insert(part.extension().into(), Seal { size, checksum: Hex(checksum.finish()) });
        Ok(())
    }

    /// The snapshot comes last, since its presence is what says that there are outputs.
    fn write_outputs(&self, about: &Description, contents: &mut dyn Contents) -> Result<()> {
        let path = |part: Part| part.beside(&self.json);
        draft::write(&path(Part::GlobalsOutput), |sink| {
            globals::write(&about.globals, contents, sink)
        })?;
        if !about.statics.is_empty() {
            draft::write(&path(Part::StaticsOutput), |sink| {
                globals::write(&about.statics, contents, sink)
            })?;
        }
        draft::write(&path(Part::Output), |sink| contents.read_snapshot(sink))
    }

    fn write_json(&self, description: &Description) -> Result<()> {
        draft::write(&self.json, |sink| sink(&json::write(description, &self.seals)))
    }
}

impl OpenRecord for Written {
    fn path(&self) -> PathBuf {
        self.json.clone()
    }

    fn save_outputs(
        self: Box<Self>,
        description: &Description,
        contents: Option<&mut dyn Contents>,
    ) -> Result<()> {
        let outputs = contents.map_or(Ok(()), |it| self.write_outputs(description, it));
        if outputs.is_err() {
            for part in [Part::GlobalsOutput, Part::StaticsOutput] {
                _ = draft::remove(&part.beside(&self.json));
            }
        }
        outputs.and(self.write_json(description))
    }
}

/// Writes `bytes` of device memory as they are.
///
/// # Safety
/// As [`Memory::read`].
pub unsafe fn write_snapshot(
    path: &Path,
    memory: &mut Memory,
    arena: DeviceAddr,
    bytes: usize,
) -> Result<()> {
    // SAFETY: the same contract.
    draft::write(path, |sink| unsafe { memory.read(arena, bytes, |_, chunk| sink(chunk)) })
}
