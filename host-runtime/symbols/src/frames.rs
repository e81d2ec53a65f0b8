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
    /// As the linker has it.
    pub symbol: Option<String>,
    /// The source file.
    pub path: Option<PathBuf>,
    /// From 1.
    pub line: Option<u32>,
    /// From 1.
    pub column: Option<u32>,
}

impl Frame {
    /// Whether it is in a source file that is no library's header.
    pub fn is_programs_own(&self) -> bool {
        self.path.as_deref().is_some_and(is_programs_own)
    }
}

/// Whether a source file is no header of the system's, or of a library that wraps kernels or data.
pub fn is_programs_own(path: &std::path::Path) -> bool {
    const HEADERS: [&str; 19] = [
        "/usr/include/",
        "/usr/local/include/",
        "/opt/spack/",
        "/include/c++/",
        "/lib/clang/",
        "/include/ompx.h",
        "/library/core/src/",
        "/device-api/src/",
        "/Kokkos_",
        "/include/desul/",
        "/include/RAJA/",
        "/include/alpaka/",
        "/include/ferry/",
        "/include/hip/",
        "-linux/include/",
        "/cub/",
        "/thrust/",
        "/Eigen/src/",
        "/include/boost/",
    ];
    !HEADERS.iter().any(|it| path.to_string_lossy().contains(it))
}

/// The functions at each of `addresses` in an ELF `file`, with those that are inlined there first.
pub fn frames(file: &[u8], addresses: &[usize]) -> Vec<Frame> {
    let Ok(file) = object::File::parse(file) else { return Vec::new() };
    let lines = dwarf(&file).and_then(|it| Context::from_dwarf(it).ok());
    let at = |&address: &usize| {
        let mut frames = lines.as_ref().map_or(Vec::new(), |it| with_lines(it, address as u64));
        frames.resize(frames.len().max(1), Frame::default());
        for frame in &mut frames {
            frame.symbol = frame.symbol.take().or_else(|| symbol_at(&file, address as u64));
            frame.function = frame.symbol.as_deref().map(readable);
        }
        frames
    };
    addresses.iter().flat_map(at).collect()
}

/// The debug information of an ELF `file`, which may be empty.
pub fn dwarf<'a>(file: &object::File<'a>) -> Option<Dwarf<EndianSlice<'a, LittleEndian>>> {
    let section = |id: SectionId| {
        let data = file.section_by_name(id.name()).and_then(|it| it.data().ok());
        Ok::<_, ()>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
    };
    Dwarf::load(section).ok()
}

fn with_lines(lines: &Context<EndianSlice<'_, LittleEndian>>, address: u64) -> Vec<Frame> {
    let Ok(mut found) = lines.find_frames(address).skip_all_loads() else { return Vec::new() };
    let frames = std::iter::from_fn(|| found.next().ok()?).filter_map(|frame| {
        let place = frame.location?;
        Some(Frame {
            function: None,
            symbol: frame.function.and_then(|it| Some(it.raw_name().ok()?.into_owned())),
            path: Some(place.file?.into()),
            line: place.line.filter(|&it| it != 0),
            column: place.column.filter(|&it| it != 0),
        })
    });
    frames.collect()
}

fn symbol_at(file: &object::File<'_>, address: u64) -> Option<String> {
    let symbol = file.symbols().find(|it| address.wrapping_sub(it.address()) < it.size())?;
    symbol.name().ok().map(str::to_owned)
}
