//! The files of a record, and reading one with errors that name it.

use std::fs::{self, File};
use std::hash::Hasher;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_64;

use crate::memory::chunks;
use crate::{Error, Result};

/// One of the files that share a stem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Json,
    Input,
    Globals,
    Statics,
    Image,
    Bitcode,
    Output,
    GlobalsOutput,
    StaticsOutput,
    ReplayOutput,
}

impl Part {
    /// The JSON file comes first: without it, the others are no record.
    pub const ALL: [Self; 10] = [
        Self::Json,
        Self::Input,
        Self::Globals,
        Self::Statics,
        Self::Image,
        Self::Bitcode,
        Self::Output,
        Self::GlobalsOutput,
        Self::StaticsOutput,
        Self::ReplayOutput,
    ];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Input => "record_input",
            Self::Globals => "globals",
            Self::Statics => "statics",
            Self::Image => "image",
            Self::Bitcode => "bc",
            Self::Output => "record_output",
            Self::GlobalsOutput => "globals_output",
            Self::StaticsOutput => "statics_output",
            Self::ReplayOutput => "replay_output",
        }
    }

    /// This part of the record whose JSON file is `json`.
    pub fn beside(self, json: &Path) -> PathBuf {
        if self == Self::Json { json.into() } else { json.with_extension(self.extension()) }
    }

    /// LLVM's words, to the letter, for a file that cannot be read.
    fn failure(self) -> &'static str {
        match self {
            Self::Json => "failed read the kernel info JSON file",
            Self::Input => "failed to read the kernel record input file",
            Self::Globals | Self::GlobalsOutput | Self::Statics | Self::StaticsOutput => {
                "failed to read the globals file"
            }
            Self::Image | Self::Bitcode => "failed to read the kernel image file",
            Self::Output => "failed to read the kernel record output file",
            Self::ReplayOutput => "failed to read the kernel replay output file",
        }
    }

    /// The error for this part of the record at `json`.
    pub fn error(self, json: &Path, cause: impl ToString) -> Error {
        Error::read(self.failure(), &self.beside(json), cause)
    }
}

/// An open part.
#[derive(Debug)]
pub struct PartFile {
    part: Part,
    json: PathBuf,
    file: File,
    bytes: usize,
}

impl PartFile {
    /// The most that is read into memory whole. Snapshots and globals never are.
    const MAX_WHOLE_BYTES: usize = 1 << 30;

    pub fn open(part: Part, json: &Path) -> Result<Self> {
        let path = part.beside(json);
        let failed = |cause| part.error(json, cause);
        // Opening a pipe would wait for ever.
        let about = fs::metadata(&path).map_err(|cause| match (cause.kind(), part) {
            (ErrorKind::NotFound, Part::Json) => part.error(
                json,
                format!("{cause}\nhelp: give a file that `ferry record` listed, or its folder"),
            ),
            (ErrorKind::NotFound, _) => part.error(
                json,
                format!("{cause}\nhelp: copy all the files that share the record's name"),
            ),
            _ => failed(cause),
        })?;
        if !about.is_file() {
            return Err(part.error(json, "it is not a regular file"));
        }
        let file = File::open(&path).map_err(failed)?;
        Ok(Self { part, json: json.into(), file, bytes: about.len() as usize })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn error(&self, cause: impl ToString) -> Error {
        self.part.error(&self.json, cause)
    }

    /// Checks that it has as many bytes as `authority` says.
    pub fn expect_bytes(self, expected: usize, authority: &str) -> Result<Self> {
        match self.bytes {
            bytes if bytes == expected => Ok(self),
            bytes => Err(self.error(format_args!(
                "it has {bytes} bytes, but {authority} {expected}\nhelp: copy the record again"
            ))),
        }
    }

    pub fn read_at(&self, offset: usize, buffer: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(buffer, offset as u64).map_err(|cause| self.error(cause))
    }

    pub fn read_whole(&self) -> Result<Vec<u8>> {
        if self.bytes > Self::MAX_WHOLE_BYTES {
            return Err(self.error(format_args!("it has {} bytes; 1 GiB is the most", self.bytes)));
        }
        let mut contents = vec![0; self.bytes];
        self.read_at(0, &mut contents).map(|()| contents)
    }

    /// Shows `visit` each chunk of the `bytes` at `start`, with its offset among those.
    pub fn read_chunks(
        &self,
        start: usize,
        bytes: usize,
        mut visit: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = Vec::new();
        chunks(bytes).try_for_each(|(offset, length)| {
            buffer.resize(length, 0);
            self.read_at(start + offset, &mut buffer)?;
            visit(offset, &mut buffer)
        })
    }

    /// Checks that it is as it was written.
    pub fn check(&self, expected: u64) -> Result<()> {
        let mut checksum = XxHash3_64::new();
        self.read_chunks(0, self.bytes, |_, chunk| {
            checksum.write(chunk);
            Ok(())
        })?;
        match checksum.finish() {
            found if found == expected => Ok(()),
            found => Err(self.error(format_args!(
                "its checksum is {found:#018x}, but was {expected:#018x} when it was recorded\n\
                 help: copy the record again; if you meant to change the file, remove \"{}\" from \
                 \"Files\" in the JSON file",
                self.part.extension()
            ))),
        }
    }
}
