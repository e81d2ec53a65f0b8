//! The files and libraries that a compiler command line names.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The driver compiles files with these extensions or Fortran's, in either case, and links any other.
const SOURCE_EXTENSIONS: &str = "c i cc cp cpp cxx c++ ii cppm ccm cxxm c++m h hh hpp hxx m mm cu \
    hip s sx ll bc";
const FORTRAN_EXTENSIONS: &str = "f for ftn fpp f77 f90 f95 f03 f08 f18 cuf";

#[derive(Debug, Default)]
pub struct Inputs {
    pub sources: Vec<PathBuf>,
    /// Objects, archives and shared libraries named by path.
    linked: Vec<PathBuf>,
    libraries: Vec<Library>,
    library_folders: Vec<PathBuf>,
    /// Whether `-x` has made sources of the files that follow.
    is_language_named: bool,
    /// Whether `-Bstatic` holds for the libraries that follow.
    only_archives: bool,
}

/// The subject of a `-l`.
#[derive(Debug)]
struct Library {
    name: OsString,
    only_archive: bool,
}

impl Inputs {
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.linked.is_empty() && self.libraries.is_empty()
    }

    /// Applies the value of `-x`.
    pub fn name_language(&mut self, language: &OsStr) {
        self.is_language_named = language != "none";
    }

    pub fn add_file(&mut self, path: &Path) {
        let is_source =
            [SOURCE_EXTENSIONS, FORTRAN_EXTENSIONS].iter().any(|it| has_extension(path, it));
        if self.is_language_named || is_source {
            self.sources.push(path.into());
        } else {
            self.linked.push(path.into());
        }
    }

    pub fn add_object(&mut self, path: &Path) {
        self.linked.push(path.into());
    }

    pub fn add_library(&mut self, name: &OsStr) {
        self.libraries.push(Library { name: name.into(), only_archive: self.only_archives });
    }

    pub fn add_library_folder(&mut self, folder: &OsStr) {
        self.library_folders.push(folder.into());
    }

    /// Learns from a word of `-Wl,` or `-Xlinker`.
    pub fn add_linker_word(&mut self, word: &[u8]) {
        let path = Path::new(OsStr::from_bytes(word));
        match word {
            b"-Bstatic" => self.only_archives = true,
            b"-Bdynamic" => self.only_archives = false,
            [b'-', b'L', folder @ ..] => self.add_library_folder(OsStr::from_bytes(folder)),
            [b'-', b'l', name @ ..] => self.add_library(OsStr::from_bytes(name)),
            // Any other name may be the value of one of the linker's options.
            _ if has_extension(path, "o a obj lo") => self.linked.push(path.into()),
            _ => {}
        }
    }

    /// The first source that is in Fortran, or else in C or C++, by its name.
    pub fn first_source(&self, in_fortran: bool) -> Option<&Path> {
        let extensions = if in_fortran { FORTRAN_EXTENSIONS } else { "c cc cpp cxx c++" };
        let found = self.sources.iter().find(|path| has_extension(path, extensions));
        found.filter(|_| !self.is_language_named).map(PathBuf::as_path)
    }

    /// The objects and archives that the link reads, apart from the system's own.
    pub fn objects(&self) -> Vec<PathBuf> {
        let found = self.libraries.iter().filter_map(|library| self.find(library));
        self.linked.iter().cloned().chain(found).filter(|path| !is_shared_library(path)).collect()
    }

    /// The file that the linker will choose.
    fn find(&self, library: &Library) -> Option<PathBuf> {
        let ending_in = |end| OsString::from_iter(["lib".as_ref(), &*library.name, end]);
        let names = match library.name.as_bytes().strip_prefix(b":") {
            Some(exact) => vec![OsStr::from_bytes(exact).to_owned()],
            None if library.only_archive => vec![ending_in(".a".as_ref())],
            None => vec![ending_in(".so".as_ref()), ending_in(".a".as_ref())],
        };
        let library_path = env::var_os("LIBRARY_PATH").unwrap_or_default();
        let folders = self.library_folders.iter().cloned().chain(env::split_paths(&library_path));
        folders
            .flat_map(|folder| names.iter().map(move |name| folder.join(name)))
            .find(|path| path.is_file())
    }
}

fn has_extension(path: &Path, list: &str) -> bool {
    path.extension().is_some_and(|end| list.split(' ').any(|it| end.eq_ignore_ascii_case(it)))
}

/// As `libx.so` and `libx.so.1.2` are.
pub fn is_shared_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').ends_with(".so")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_library_hides_its_archive_unless_the_link_is_static_there() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["liba.a", "liba.so", "libb.a", "libb.so", "libc.a"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let mut inputs = Inputs::default();
        inputs.add_library_folder(folder.path().as_os_str());
        for word in ["-la", "-Bstatic", "-lb", "-Bdynamic", "-lc"] {
            inputs.add_linker_word(word.as_bytes());
        }
        assert_eq!(inputs.objects(), ["libb.a", "libc.a"].map(|name| folder.path().join(name)));
    }
}
