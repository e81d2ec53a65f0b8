//! Finds the compilers and vendor tools that Ferry drives. It installs nothing; when something is
//! missing, the error holds the command that fixes it.

pub mod cuda;
pub mod llvm;
mod prefix;
pub mod rocm;

use std::env;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

pub use prefix::{
    COMPILERS, FLANG, KERNEL_REPLAY, LINKER_WRAPPER, LLD, NVIDIA_ASSEMBLER, NVIDIA_LINKER,
    OLD_PACKAGER, PACKAGER, Prefix, SONAME,
};

/// The first program called `name` on `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let runs = |file: Metadata| file.is_file() && file.mode() & 0o111 != 0;
    let path = env::var_os("PATH")?;
    env::split_paths(&path).map(|folder| folder.join(name)).find(|at| at.metadata().is_ok_and(runs))
}

/// Ferry's folder in the user's cache, shared by all checkouts and installations.
pub fn user_cache() -> Option<PathBuf> {
    user_folder("XDG_CACHE_HOME", ".cache")
}

/// Ferry's folder for what must outlast the user's cache.
pub fn user_data() -> Option<PathBuf> {
    user_folder("XDG_DATA_HOME", ".local/share")
}

fn user_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(absolute(variable).or_else(|| Some(absolute("HOME")?.join(in_home)))?.join("ferry"))
}

/// Where a tool that no system package supplies is installed for this user.
pub fn user_tool(name: &str) -> Option<PathBuf> {
    Some(user_cache()?.join("tools").join(name))
}

/// `words` as one would type them in a shell. Only those that need quotes get them, so that the
/// line also survives `$(...)` wherever it can.
pub fn shell_words(words: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_=+,./:@".contains(c);
    let quoted = words.into_iter().map(|word| {
        let word = word.as_ref().to_string_lossy();
        match shlex::try_quote(&word) {
            Ok(quoted) if word.is_empty() || !word.chars().all(plain) => quoted.into_owned(),
            _ => word.into_owned(),
        }
    });
    quoted.collect::<Vec<_>>().join(" ")
}
