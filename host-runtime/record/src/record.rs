//! A record on disk, checked against itself.

use std::path::{Path, PathBuf};

use crate::format::json::{self, Document, Seals};
use crate::format::{Part, PartFile, bitstream, globals};
use crate::{Description, Error, Global, Outcome, Result};

/// The files of one recorded launch.
#[derive(Debug)]
pub struct Record {
    path: PathBuf,
    version: u32,
    description: Description,
    seals: Seals,
    pub(crate) input: PartFile,
    pub(crate) globals: PartFile,
    /// In the order of the description's globals.
    pub(crate) global_entries: Vec<globals::Entry>,
}

/// What memory held after the recorded launch.
pub(crate) struct Outputs {
    pub snapshot: PartFile,
    /// Laid out as the inputs are. LLVM does not record it.
    pub globals: Option<PartFile>,
}

impl Record {
    /// Opens the record that the JSON file at `path` describes. This checks the sizes of its
    /// inputs, and leaves their checksums to [`Record::check`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = PartFile::open(Part::Json, path)?.read_whole()?;
        let Document { version, mut description, seals } = json::read(path, &text)?;
        let globals = open_sealed(Part::Globals, path, &seals)?;
        let global_entries = globals::index(&globals)?;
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
        description.globals = match_globals(&description.globals, &global_entries, &globals)?;
        Ok(Self { path: path.into(), version, description, seals, input, globals, global_entries })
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
        self.check_seal(Part::Globals, &self.globals)?;
        self.check_seal(Part::Input, &self.input)
    }

    pub(crate) fn image(&self, part: Part) -> Result<Vec<u8>> {
        let file = open_sealed(part, &self.path, &self.seals)?;
        let bytes = file.read_whole()?;
        self.check_seal(part, &file)?;
        if bitstream::is_damaged(&bytes) {
            return Err(file.error("the bitcode is damaged or cut short"));
        }
        ferry_runtime::plugin::Image::identify(&bytes).map_err(|cause| file.error(cause))?;
        Ok(bytes)
    }

    pub(crate) fn outputs(&self) -> Result<Outputs> {
        let snapshot = PartFile::open(Part::Output, &self.path).map_err(|it| self.explain(it))?;
        let snapshot = snapshot.expect_bytes(self.input.bytes(), "the input has")?;
        if self.version == 0 {
            return Ok(Outputs { snapshot, globals: None });
        }
        let globals = PartFile::open(Part::GlobalsOutput, &self.path)?;
        if globals::index(&globals)? != self.global_entries {
            return Err(globals.error("its globals are not those of the input"));
        }
        Ok(Outputs { snapshot, globals: Some(globals) })
    }

    /// Adds why there may be no outputs.
    fn explain(&self, mut error: Error) -> Error {
        if let Error::Read { cause, .. } = &mut error {
            *cause += match self.description.outcome {
                Some(Outcome::Failed | Outcome::Unfinished) => {
                    "\nhelp: the recorded launch did not finish, so there is nothing to compare with"
                }
                _ => "\nhelp: copy the whole record, and record with LIBOMPTARGET_RECORD_OUTPUT on",
            };
        }
        error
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

/// The file's globals, with whatever the JSON file adds about them.
fn match_globals(
    described: &[Global],
    entries: &[globals::Entry],
    file: &PartFile,
) -> Result<Vec<Global>> {
    let bare = |entry: &globals::Entry| Global {
        name: entry.name.to_string_lossy().into_owned(),
        bytes: entry.bytes,
        address: 0,
        initial_addresses: Vec::new(),
    };
    let found: Vec<Global> = entries.iter().map(bare).collect();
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
        return Err(file.error("its globals are not the Globals of the JSON file"));
    }
    Ok(described.to_vec())
}
