//! A record on disk, checked against itself.

mod tables;

use std::path::{Path, PathBuf};

use ferry_bitcode as bitcode;
pub(crate) use tables::Saved;
use tables::Table;

use crate::format::json::{self, Document, Seals};
use crate::format::{Part, PartFile};
use crate::{Description, Outcome, Result};

/// The files of one recorded launch.
#[derive(Debug)]
pub struct Record {
    path: PathBuf,
    version: u32,
    description: Description,
    seals: Seals,
    pub(crate) input: PartFile,
    globals: Table,
    statics: Option<Table>,
}

/// What memory held after the recorded launch.
pub(crate) struct Outputs {
    pub snapshot: PartFile,
    /// Laid out as the inputs are. LLVM does not record it.
    pub globals: Option<PartFile>,
    pub statics: Option<PartFile>,
}

impl Record {
    /// Opens the record that the JSON file at `path` describes. This checks the sizes of its
    /// inputs, and leaves their checksums to [`Record::check`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = PartFile::open(Part::Json, path)?.read_whole()?;
        let Document { version, mut description, seals } = json::read(path, &text)?;
        let table = |part| Table::new(open_sealed(part, path, &seals)?);
        let globals = table(Part::Globals)?;
        let statics =
            (!description.statics.is_empty()).then(|| table(Part::Statics)).transpose()?;
        let input = open_sealed(Part::Input, path, &seals)?;

        description.snapshot_bytes = input.bytes();
        if input.bytes() > description.arena_bytes {
            let (bytes, most) = (input.bytes(), description.arena_bytes);
            let cause = format!("it has {bytes} bytes, but VAllocSize is only {most}");
            return Err(input.error(cause));
        }
        if let Some(last) = description.variables.last().filter(|it| it.range().end > input.bytes())
        {
            let (bytes, end) = (input.bytes(), last.range().end);
            return Err(input.error(format_args!("it has {bytes} bytes, but Variables need {end}")));
        }
        description.globals = globals.complete(&description.globals, "Globals")?;
        if let Some(statics) = &statics {
            description.statics = statics.complete(&description.statics, "Statics")?;
        }
        Ok(Self { path: path.into(), version, description, seals, input, globals, statics })
    }

    /// Its JSON file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The version of its format; 0 if LLVM made it.
    pub fn format_version(&self) -> u32 {
        self.version
    }

    /// What was launched.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Its files that are present, the JSON file first.
    pub fn files(&self) -> Vec<PathBuf> {
        Part::ALL.iter().map(|part| part.beside(&self.path)).filter(|it| it.is_file()).collect()
    }

    /// Whether it holds bitcode, which the virtual GPU can run.
    pub fn has_bitcode(&self) -> bool {
        Part::Bitcode.beside(&self.path).exists()
    }

    /// Reads the inputs, and checks that they are as they were written.
    pub fn check(&self) -> Result<()> {
        self.image(Part::Image)?;
        if self.has_bitcode() {
            self.image(Part::Bitcode)?;
        }
        self.check_memory()
    }

    /// Checks that there are outputs for a replay to be compared with.
    pub fn check_outputs(&self) -> Result<()> {
        self.outputs().map(drop)
    }

    pub(crate) fn check_memory(&self) -> Result<()> {
        self.check_seal(Part::Globals, &self.globals.file)?;
        self.statics.iter().try_for_each(|it| self.check_seal(Part::Statics, &it.file))?;
        self.check_seal(Part::Input, &self.input)
    }

    pub(crate) fn image(&self, part: Part) -> Result<Vec<u8>> {
        let file = open_sealed(part, &self.path, &self.seals)?;
        let bytes = file.read_whole()?;
        self.check_seal(part, &file)?;
        if bitcode::is_damaged(&bytes) {
            return Err(file.error(bitcode::Damaged));
        }
        ferry_runtime::plugin::Image::identify(&bytes).map_err(|cause| file.error(cause))?;
        Ok(bytes)
    }

    /// Its globals, and then its statics.
    pub(crate) fn saved(&self) -> impl Iterator<Item = Saved<'_>> {
        let Description { globals, statics, .. } = &self.description;
        let statics = self.statics.iter().flat_map(|table| table.saved(statics, true));
        self.globals.saved(globals, false).chain(statics)
    }

    pub(crate) fn outputs(&self) -> Result<Outputs> {
        if !Part::Output.beside(&self.path).exists() {
            return Err(Part::Output.error(&self.path, self.why_no_outputs()));
        }
        let snapshot = PartFile::open(Part::Output, &self.path)?;
        let snapshot = snapshot.expect_bytes(self.input.bytes(), "the input has")?;
        let open = |part, table: Option<&Table>| {
            table.map(|table| table.matching(PartFile::open(part, &self.path)?)).transpose()
        };
        let globals = open(Part::GlobalsOutput, (self.version > 0).then_some(&self.globals))?;
        Ok(Outputs {
            snapshot,
            globals,
            statics: open(Part::StaticsOutput, self.statics.as_ref())?,
        })
    }

    fn why_no_outputs(&self) -> &'static str {
        match self.description.outcome {
            Some(Outcome::Failed | Outcome::Unfinished) => {
                "there is no such file\n\
                 help: the recorded launch did not finish, so there is nothing to compare with"
            }
            _ => {
                "there is no such file\n\
                 help: copy the whole record, and record with LIBOMPTARGET_RECORD_OUTPUT on"
            }
        }
    }

    fn check_seal(&self, part: Part, file: &PartFile) -> Result<()> {
        self.seals.get(part.extension()).map_or(Ok(()), |seal| file.check(seal.checksum.0))
    }
}

fn open_sealed(part: Part, json: &Path, seals: &Seals) -> Result<PartFile> {
    let file = PartFile::open(part, json)?;
    match seals.get(part.extension()) {
        Some(seal) => file.expect_bytes(seal.size, "was recorded with"),
        None => Ok(file),
    }
}
