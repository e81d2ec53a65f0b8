//! Carries the choices made at `-c` to the link, where they take effect.
//!
//! Each object holds one line of text, in place of a recorded command line. It stays readable in
//! ELF objects, LTO bitcode, archives and the output of `ld -r`, so the link just searches for it.
//! Objects outlive the `ferry` that made them: later versions may only add fields.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem;
use memmap2::Mmap;
use object::read::archive::ArchiveFile;

use super::runtime_options::RuntimeOptions;
use super::targets::Targets;

const START: &str = "ferry-object/";
const END: &str = "/end";

/// The longest marker that is looked for.
const MAX_BYTES: usize = 4096;

/// What an object, or a whole link, is built for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choices {
    pub targets: Targets,
    pub runtime_options: RuntimeOptions,
    pub aot: bool,
    pub has_fortran: bool,
}

impl Choices {
    /// The text to leave in an object. It needs no quoting in a shell or a build system.
    pub fn marker(&self) -> String {
        let RuntimeOptions { debug, assumptions } = self.runtime_options;
        let gpus = self.targets.gpus(None).join(",");
        let triples = self.targets.other_triples().join(",");
        let aot = if self.aot { "/aot=1" } else { "" };
        let fortran = if self.has_fortran { "/fortran=1" } else { "" };
        format!(
            "{START}debug={debug}/assume={assumptions}/gpus={gpus}/triples={triples}{aot}{fortran}{END}"
        )
    }

    /// Reads what follows [`START`].
    fn parse(text: &[u8]) -> Option<Self> {
        let end = memmem::find(&text[..text.len().min(MAX_BYTES)], END.as_bytes())?;
        let mut choices = Self::default();
        for field in str::from_utf8(&text[..end]).ok()?.split('/') {
            match field.split_once('=')? {
                ("debug", bits) => choices.runtime_options.debug = bits.parse().ok()?,
                ("assume", bits) => choices.runtime_options.assumptions = bits.parse().ok()?,
                ("gpus", list) => choices.targets.add_gpus(list).ok()?,
                ("triples", list) => choices.targets.add_triples(list),
                ("aot", value) => choices.aot = value == "1",
                ("fortran", value) => choices.has_fortran = value == "1",
                _ => {}
            }
        }
        Some(choices)
    }
}

/// The choices of each object in the file at `path`.
pub fn read_file(path: &Path) -> Vec<Choices> {
    contents(path).iter().flat_map(|bytes| markers(bytes)).collect()
}

/// The bytes of a file, or of each member of a thin archive. A file that cannot be read has none, as
/// the linker is about to complain of it.
pub fn contents(path: &Path) -> Vec<Mmap> {
    let Some(bytes) = map(path) else { return Vec::new() };
    match ArchiveFile::parse(&*bytes) {
        Ok(archive) if archive.is_thin() => {
            let names = archive.members().map_while(Result::ok).map(|member| member.name());
            let folder = path.parent().unwrap_or(path);
            names.filter_map(|name| map(&folder.join(OsStr::from_bytes(name)))).collect()
        }
        _ => vec![bytes],
    }
}

/// The members of an archive, or else the file itself.
pub fn members(bytes: &[u8]) -> Vec<&[u8]> {
    match ArchiveFile::parse(bytes) {
        Ok(archive) => archive.members().filter_map(|it| it.ok()?.data(bytes).ok()).collect(),
        Err(_) => vec![bytes],
    }
}

fn map(path: &Path) -> Option<Mmap> {
    // SAFETY: like the linker, we rely on nobody changing its inputs during the link.
    unsafe { Mmap::map(&File::open(path).ok()?) }.ok()
}

fn markers(bytes: &[u8]) -> impl Iterator<Item = Choices> {
    memmem::find_iter(bytes, START).filter_map(|at| Choices::parse(&bytes[at + START.len()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_read_back_from_among_other_bytes() {
        let mut choices = Choices::default();
        choices.targets.add_gpus("sm_80,gfx90a:xnack-").unwrap();
        choices.targets.add_triples("x86_64-pc-linux-gnu");
        choices.runtime_options = RuntimeOptions { debug: 5, assumptions: 9 };
        (choices.aot, choices.has_fortran) = (true, true);
        let bytes = format!("{START}\0junk{END}{0}\0{0}{START}debug=1", choices.marker());
        assert_eq!(Vec::from_iter(markers(bytes.as_bytes())), [choices.clone(), choices]);
    }

    #[test]
    fn fields_of_later_versions_are_skipped() {
        let choices = Choices::parse(b"debug=2/colour=blue/end").unwrap();
        assert_eq!(choices.runtime_options.debug, 2);
    }
}
