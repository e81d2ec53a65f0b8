//! Places in the program. They are cheap to note, and are turned into source lines only for a finding.

use std::ffi::{CStr, OsStr, c_void};
use std::fs::File;
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, mem, path};

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use ferry_plugin_vgpu::monitor::Backtrace;
use ferry_runtime::mapping::SourceLocation;
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol};
use rustc_hash::FxBuildHasher;

use crate::report::Location;

/// Enough to get from a hook, through the runtime, into the program.
const HOST_FRAMES: usize = 48;

#[derive(Clone)]
pub enum Place {
    Unknown,
    Directive(&'static SourceLocation),
    /// The return addresses of a host thread, innermost first.
    Host(Arc<[usize]>),
    Kernel(Backtrace),
}

impl Place {
    /// Where the program called the runtime, on this thread.
    pub fn caller() -> Self {
        let mut frames = [std::ptr::null_mut::<c_void>(); HOST_FRAMES];
        // SAFETY: the array has room for that many.
        let count = unsafe { libc::backtrace(frames.as_mut_ptr(), HOST_FRAMES as i32) };
        Self::Host(frames[..count.max(0) as usize].iter().map(|frame| frame.addr()).collect())
    }

    /// The directive at `location`, if the compiler gave that.
    pub fn directive(location: &'static SourceLocation) -> Self {
        if location.is_known() { Self::Directive(location) } else { Self::Unknown }
    }

    /// The same, or else [`Place::caller`].
    pub fn here(location: &'static SourceLocation) -> Self {
        if location.is_known() { Self::Directive(location) } else { Self::caller() }
    }

    pub fn identity(&self) -> u64 {
        match self {
            Self::Unknown => 0,
            Self::Directive(location) => std::ptr::from_ref(*location).addr() as u64,
            Self::Host(calls) => FxBuildHasher.hash_one(calls),
            Self::Kernel(backtrace) => FxBuildHasher.hash_one(backtrace.calls()),
        }
    }

    /// Its line in the program's own code, as opposed to the runtime's or a system header's.
    pub fn locate(&self) -> Location {
        match self {
            Self::Unknown => Location::default(),
            Self::Directive(directive) => Location {
                line: Some(directive.line),
                column: Some(directive.column).filter(|&it| it != 0),
                function: Some(directive.function.to_owned()).filter(|it| it != "unknown"),
                ..in_file(&find_source(Path::new(directive.file)))
            },
            Self::Host(calls) => innermost(host_frames(calls)),
            Self::Kernel(backtrace) => innermost(frames(backtrace.file(), backtrace.calls())),
        }
    }
}

fn innermost(frames: Vec<Location>) -> Location {
    let is_own = |frame: &&Location| frame.path.as_ref().is_some_and(|it| !is_system_header(it));
    frames.iter().find(is_own).or(frames.first()).cloned().unwrap_or_default()
}

fn is_system_header(path: &str) -> bool {
    ["/usr/include/", "/include/c++/", "/lib/clang/", "/include/ompx.h"]
        .iter()
        .any(|it| path.contains(it))
}

fn in_file(file: &Path) -> Location {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let folder = env::current_dir().unwrap_or_default();
    let file: PathBuf = file.components().collect();
    let short = file.strip_prefix(folder).unwrap_or(&file);
    Location {
        file: Some(text(short)),
        path: file.is_absolute().then(|| text(&file)),
        ..Location::default()
    }
}

/// A directive names its file as the compiler was given it, from a folder that only the program's
/// debug information remembers.
fn find_source(file: &Path) -> PathBuf {
    let by_debug_information = || {
        let Place::Host(calls) = Place::caller() else { return None };
        let name: PathBuf =
            file.components().filter(|it| matches!(it, path::Component::Normal(_))).collect();
        host_frames(&calls)
            .into_iter()
            .filter_map(|it| it.path)
            .map(PathBuf::from)
            .find(|it| it.ends_with(&name))
    };
    let near = path::absolute(file).ok().filter(|it| it.exists());
    near.or_else(by_debug_information).unwrap_or_else(|| file.to_owned())
}

/// The frames of `calls` that are neither Ferry's nor the system's.
fn host_frames(calls: &[usize]) -> Vec<Location> {
    let own = object_at(host_frames as fn(_) -> _ as usize).map(|(_, base)| base);
    let describe = |&call: &usize| {
        let (path, base) = object_at(call).filter(|&(_, base)| Some(base) != own)?;
        let name = path.file_name()?.to_string_lossy();
        if ["libomp.", "libiomp", "libc.", "ld-linux"].iter().any(|it| name.starts_with(it)) {
            return None;
        }
        // SAFETY: a file that is loaded as code does not change.
        let bytes = unsafe { memmap2::Mmap::map(&File::open(&path).ok()?) }.ok()?;
        let is_fixed = object::File::parse(&bytes[..]).ok()?.kind() == ObjectKind::Executable;
        Some(frames(&bytes, &[call - 1 - if is_fixed { 0 } else { base }]))
    };
    calls.iter().filter_map(describe).take(4).flatten().collect()
}

/// The file that is loaded at `address`, and where it starts.
fn object_at(address: usize) -> Option<(PathBuf, usize)> {
    let about = |address: usize| {
        // SAFETY: all zeroes is a valid `Dl_info`, which `dladdr` only writes to.
        let mut about: libc::Dl_info = unsafe { mem::zeroed() };
        // SAFETY: as above.
        (unsafe { libc::dladdr(address as *const _, &mut about) } != 0).then_some(about)
    };
    let found = about(address).filter(|it| !it.dli_fname.is_null())?;
    // SAFETY: `getauxval` only answers.
    let program = about(unsafe { libc::getauxval(libc::AT_PHDR) } as usize);
    let path = if program.is_some_and(|it| it.dli_fbase == found.dli_fbase) {
        // The loader knows the program only by its first argument.
        PathBuf::from("/proc/self/exe")
    } else {
        // SAFETY: the loader's name for an object is a C string.
        OsStr::from_bytes(unsafe { CStr::from_ptr(found.dli_fname) }.to_bytes()).into()
    };
    Some((path, found.dli_fbase.addr()))
}

/// The functions at `addresses` of an ELF file, inlined ones included.
fn frames(file: &[u8], addresses: &[usize]) -> Vec<Location> {
    let Ok(file) = object::File::parse(file) else { return Vec::new() };
    let section = |id: SectionId| {
        let data = file.section_by_name(id.name()).and_then(|it| it.data().ok());
        Ok::<_, ()>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
    };
    let lines = Dwarf::load(section).ok().and_then(|it| addr2line::Context::from_dwarf(it).ok());
    let mut frames = Vec::new();
    for address in addresses.iter().map(|&address| address as u64) {
        let known = frames.len();
        let mut found = lines.as_ref().and_then(|it| it.find_frames(address).skip_all_loads().ok());
        while let Some(frame) = found.as_mut().and_then(|it| it.next().ok()?) {
            let Some((place, path)) = frame.location.and_then(|it| it.file.map(|file| (it, file)))
            else {
                continue;
            };
            frames.push(Location {
                line: place.line.filter(|&it| it != 0),
                column: place.column.filter(|&it| it != 0),
                function: frame.function.and_then(|it| Some(readable(&it.raw_name().ok()?))),
                ..in_file(Path::new(path))
            });
        }
        if frames.len() == known {
            let symbol = file.symbols().find(|it| address.wrapping_sub(it.address()) < it.size());
            let function = symbol.and_then(|it| it.name().ok()).map(readable);
            frames.push(Location { function, ..Location::default() });
        }
    }
    frames
}

/// The function and line of the directive that a kernel, or code outlined from it, is named after.
pub fn origin_of_kernel(symbol: &str) -> Option<(String, u32)> {
    let name = symbol.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?;
    name.rmatch_indices("_l").find_map(|(at, _)| {
        let line = name[at + 2..].split(['_', '.']).next()?.parse().ok()?;
        Some((demangle(&name[..at]), line))
    })
}

fn readable(function: &str) -> String {
    origin_of_kernel(function).map_or_else(|| demangle(function), |(function, _)| function)
}

/// A function's or variable's name in the source.
pub fn demangle(symbol: &str) -> String {
    if symbol == "_QQmain" {
        return "main".to_owned();
    }
    // Flang's symbols join lower-case names with capitals.
    if let Some(name) =
        symbol.strip_prefix("_Q").and_then(|it| it.rsplit(char::is_uppercase).next())
    {
        return name.to_owned();
    }
    addr2line::demangle_auto(symbol.into(), None).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_are_named_after_their_directive() {
        let origin =
            |symbol| origin_of_kernel(symbol).map(|(function, line)| format!("{function}:{line}"));
        assert_eq!(origin("__omp_offloading_fe00_9dc4_top_level_l12").unwrap(), "top_level:12");
        assert_eq!(
            origin("__omp_offloading_1_2__Z4stepi_l7_debug___omp_outlined").unwrap(),
            "step(int):7"
        );
        assert_eq!(origin("__omp_offloading_1_2__QMgridPsweep_l30").unwrap(), "sweep:30");
        assert_eq!(origin("saxpy"), None);
    }
}
