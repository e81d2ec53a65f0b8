//! The functions and lines at an address of an ELF file.

use std::path::PathBuf;

use addr2line::Context;
use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use object::{Object, ObjectSection, ObjectSymbol};

use crate::names::readable;

/// One function's part in an address. Without debug information it has at most a name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// As the source has it.
    pub function: Option<String>,
    /// The source file.
    pub path: Option<PathBuf>,
    /// From 1.
    pub line: Option<u32>,
    /// From 1.
    pub column: Option<u32>,
}

impl Frame {
    /// Whether it is in a source file that is no system header.
    pub fn is_programs_own(&self) -> bool {
        const HEADERS: [&str; 4] =
            ["/usr/include/", "/include/c++/", "/lib/clang/", "/include/ompx.h"];
        let path = self.path.as_ref().map(|path| path.to_string_lossy());
        path.is_some_and(|path| !HEADERS.iter().any(|it| path.contains(it)))
    }
}

/// The functions at each of `addresses` in an ELF `file`, with those that are inlined there first.
pub fn frames(file: &[u8], addresses: &[usize]) -> Vec<Frame> {
    let Ok(file) = object::File::parse(file) else { return Vec::new() };
    let section = |id: SectionId| {
        let data = file.section_by_name(id.name()).and_then(|it| it.data().ok());
        Ok::<_, ()>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
    };
    let lines = Dwarf::load(section).ok().and_then(|it| Context::from_dwarf(it).ok());
    let at = |&address: &usize| {
        let known = lines.as_ref().map(|lines| with_lines(lines, address as u64));
        known.filter(|it| !it.is_empty()).unwrap_or_else(|| vec![by_symbol(&file, address as u64)])
    };
    addresses.iter().flat_map(at).collect()
}

fn with_lines(lines: &Context<EndianSlice<'_, LittleEndian>>, address: u64) -> Vec<Frame> {
    let Ok(mut found) = lines.find_frames(address).skip_all_loads() else { return Vec::new() };
    let frames = std::iter::from_fn(|| found.next().ok()?).filter_map(|frame| {
        let place = frame.location?;
        Some(Frame {
            function: frame.function.and_then(|it| Some(readable(&it.raw_name().ok()?))),
            path: Some(place.file?.into()),
            line: place.line.filter(|&it| it != 0),
            column: place.column.filter(|&it| it != 0),
        })
    });
    frames.collect()
}

fn by_symbol(file: &object::File<'_>, address: u64) -> Frame {
    let symbol = file.symbols().find(|it| address.wrapping_sub(it.address()) < it.size());
    Frame { function: symbol.and_then(|it| it.name().ok()).map(readable), ..Frame::default() }
}
