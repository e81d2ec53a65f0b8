//! LLVM's format: a few files with one stem, in one folder.
//!
//! The JSON file is removed first and written last, so a record is either whole or absent.

use std::path::{Path, PathBuf};

use ferry_runtime::plugin::DeviceAddr;

use super::hex::Hex;
use super::json::{self, Seal, Seals};
use super::{Contents, Format, OpenRecord, Part, Sink, draft, globals, stem};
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
        self.write_sealed(Part::Input, |sink| contents.read_snapshot(sink))?;
        self.write_json(about)
    }

    fn write_sealed(
        &mut self,
        part: Part,
        produce: impl FnOnce(Sink<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut size = 0;
        let checksum = draft::write_summed(&part.beside(&self.json), |sink| {
            produce(&mut |bytes| {
                size += bytes.len();
                sink(bytes)
            })
        })?;
        self.seals.insert(part.extension().into(), Seal { size, checksum: Hex(checksum) });
        Ok(())
    }

    /// The snapshot comes last, since its presence is what says that there are outputs.
    fn write_outputs(&self, about: &Description, contents: &mut dyn Contents) -> Result<()> {
        let [globals, snapshot] =
            [Part::GlobalsOutput, Part::Output].map(|part| part.beside(&self.json));
        draft::write(&globals, |sink| globals::write(&about.globals, contents, sink))?;
        draft::write(&snapshot, |sink| contents.read_snapshot(sink))
            .inspect_err(|_| _ = draft::remove(&globals))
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
