//! The `LD_PRELOAD` that puts a program on Ferry's runtime.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::{env, io};

use anyhow::{Context, Error, Result};
use ferry_toolchain::find_program;
use ferry_toolchain::llvm::{self, Release};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};

use crate::installation;

/// A preloaded library answers to its soname, which beats even `DT_RPATH`. libomp goes first,
/// because it looks for `omp_get_num_devices` only in libraries loaded after itself.
pub fn list_for(program: &OsStr) -> Result<OsString> {
    let needed = libraries(program).unwrap_or_default();
    needed.iter().try_for_each(|it| llvm::check_host_runtime(&it.0)).map_err(Error::msg)?;
    let is_libomp = |name: &str| name.starts_with("libomp.so") || name.starts_with("libiomp5.so");
    let libomp = match needed.into_iter().find_map(|(name, path)| path.filter(|_| is_libomp(&name)))
    {
        Some(own) => own,
        None => Release::chosen().libomp()?.canonicalize()?,
    };
    let prefix = installation::locate()?;
    // What the user preloads stays in front, where allocators and sanitizers need to be.
    let mut list = Vec::from_iter(env::var_os("LD_PRELOAD").filter(|list| !list.is_empty()));
    for library in [libomp, prefix.host_library()].into_iter().chain(prefix.host_library_aliases())
    {
        let name = preload_name(&library);
        list.push(name.with_context(|| format!("cannot preload {}", library.display()))?.into());
    }
    Ok(list.join(OsStr::new(":")))
}

/// The `given` options of AddressSanitizer, and leave to start behind our libraries. Its shared
/// runtime wants to be first so that its `malloc` wins, which it still does: ours define none.
pub fn asan_options(given: Option<OsString>) -> OsString {
    let options = ["verify_asan_link_order=0".into()].into_iter().chain(given);
    Vec::from_iter(options).join(OsStr::new(":"))
}

/// The libraries that `program` needs, if it is an ELF file, and where the loader finds them.
fn libraries(program: &OsStr) -> Option<Vec<(String, Option<PathBuf>)>> {
    let path = match program.to_str().filter(|name| !name.contains('/')) {
        Some(name) => find_program(name)?,
        None => program.into(),
    };
    // The loader expands `$ORIGIN` from the path that it is given, not from the link's target.
    let path = path.canonicalize().ok()?;
    let mut loader = Command::new(interpreter(&path)?);
    // Unlike `--list`, this goes on past a library that is missing.
    loader.env("LD_TRACE_LOADED_OBJECTS", "1").arg(path).stderr(Stdio::null());
    let listing = loader.output().ok()?.stdout;
    let library = |line: &str| {
        let (name, place) = line.trim_start().split_once(" => ")?;
        let path = place.rsplit_once(" (0x").and_then(|it| Path::new(it.0).canonicalize().ok());
        Some((name.to_owned(), path))
    };
    Some(String::from_utf8_lossy(&listing).lines().filter_map(library).collect())
}

fn interpreter(program: &Path) -> Option<String> {
    let data = &ReadCache::new(File::open(program).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let mut segments = header.program_headers(endian, data).ok()?.iter();
    let name = segments.find_map(|segment| segment.interpreter(endian, data).ok()?)?;
    String::from_utf8(name.to_vec()).ok()
}

/// `LD_PRELOAD` is split at spaces and colons, and has no quoting. A library whose path holds one is
/// named through a descriptor of its folder, which stays open for the life of this process.
fn preload_name(library: &Path) -> io::Result<PathBuf> {
    /// Above the descriptors that shell scripts redirect.
    const LOWEST_DESCRIPTOR: libc::c_int = 100;

    let splits = library.as_os_str().as_encoded_bytes().iter().any(|byte| b" :".contains(byte));
    let (true, Some(folder), Some(name)) = (splits, library.parent(), library.file_name()) else {
        return Ok(library.to_owned());
    };
    let folder = File::open(folder)?;
    // SAFETY: `folder` is an open descriptor, and the copy is never closed.
    match unsafe { libc::fcntl(folder.as_raw_fd(), libc::F_DUPFD, LOWEST_DESCRIPTOR) } {
        -1 => Err(io::Error::last_os_error()),
        copy => Ok(Path::new(&format!("/proc/{}/fd/{copy}", process::id())).join(name)),
    }
}
