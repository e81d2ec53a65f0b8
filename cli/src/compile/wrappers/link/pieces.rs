//! The device code in a link's inputs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ferry_jit::llvm::{Context, Release, producer, reader_of, with_release};
use ferry_plugin::{Container, Image};
use memchr::memmem;
use object::{Object, ObjectSection};

use crate::compile::marker;

/// One source's code for one device.
pub struct Piece {
    /// The object or archive that has it.
    pub file: PathBuf,
    pub is_in_archive: bool,
    pub triple: String,
    pub processor: String,
    pub code: Vec<u8>,
    /// Known if the code is bitcode.
    pub release: Option<Release>,
}

pub fn find(files: &[PathBuf]) -> Result<Vec<Piece>> {
    let (mut pieces, mut seen) = (Vec::new(), HashSet::new());
    for file in files.iter().filter(|it| seen.insert(it.canonicalize().ok())) {
        let is_in_archive = file.extension().is_some_and(|it| it == "a");
        for bytes in marker::contents(file) {
            for object in marker::members(&bytes) {
                pieces.extend(Container::all_in(&section(object)?).map(|it| Piece {
                    file: file.clone(),
                    is_in_archive,
                    triple: it.get("triple").into(),
                    processor: it.get("arch").into(),
                    code: it.payload.into(),
                    release: producer(it.payload),
                }));
            }
        }
    }
    pieces.retain(|it| !it.triple.is_empty());
    Ok(pieces)
}

/// The containers in an object, which under `-flto` is bitcode.
fn section(object: &[u8]) -> Result<Vec<u8>> {
    if producer(object).is_none() {
        let file = object::File::parse(object).ok();
        let data = file.as_ref().and_then(|it| it.section_by_name(Image::SECTION)?.data().ok());
        return Ok(data.unwrap_or_default().into());
    }
    if memmem::find(object, b"llvm.embedded.object").is_none() {
        return Ok(Vec::new());
    }
    with_release(reader_of(object)?, || {
        let context = Context::new()?;
        let module = context.parse(object, "an object")?;
        let embedded = module.variables().into_iter().filter(|it| it.section() == Image::SECTION);
        Ok(embedded.filter_map(|it| it.initialiser()?.as_bytes()).flatten().collect())
    })
}

/// The names of one piece, apart from its local ones.
#[derive(Default)]
struct Symbols {
    defined: HashSet<String>,
    /// Those that the host can ask for.
    exported: Vec<String>,
    used: Vec<String>,
}

impl Symbols {
    fn of(bitcode: &[u8], file: &Path) -> Result<Self> {
        let (context, mut symbols) = (Context::new()?, Self::default());
        let module = context.parse(bitcode, &file.to_string_lossy())?;
        for symbol in
            module.symbols().filter(|it| !it.is_local() && !it.name().starts_with("llvm."))
        {
            if symbol.is_declaration() {
                symbols.used.extend((!symbol.is_optional()).then(|| symbol.name()));
            } else {
                symbols.exported.extend((!symbol.is_hidden()).then(|| symbol.name()));
                symbols.defined.insert(symbol.name());
            }
        }
        Ok(symbols)
    }
}

/// Leaves out each member of an archive that neither defines what others use nor has anything new for the host.
pub fn needed(pieces: Vec<&Piece>) -> Result<Vec<&Piece>> {
    if pieces.iter().all(|it| !it.is_in_archive) {
        return Ok(pieces);
    }
    let mut rest = Vec::new();
    for piece in pieces {
        let symbols = piece.release.map(|_| Symbols::of(&piece.code, &piece.file));
        rest.push((piece, symbols.transpose()?.unwrap_or_default()));
    }
    rest.sort_by_key(|it| it.0.is_in_archive);
    let (mut taken, mut defined, mut used) = (Vec::new(), HashSet::new(), HashSet::new());
    loop {
        let count = rest.len();
        rest.retain_mut(|(piece, symbols)| {
            let is_new = |name: &String| !defined.contains(name);
            let is_needed = !piece.is_in_archive
                || piece.release.is_none()
                || symbols.exported.iter().any(is_new)
                || symbols.defined.iter().any(|it| used.contains(it) && is_new(it));
            if is_needed {
                defined.extend(symbols.defined.drain());
                used.extend(symbols.used.drain(..));
                taken.push(*piece);
            }
            !is_needed
        });
        if rest.len() == count {
            return Ok(taken);
        }
    }
}
