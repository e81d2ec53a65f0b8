//! Finds the compilers and vendor tools that Ferry drives. It installs nothing; when something is
//! missing, the error holds the command that mends it.

pub mod llvm;
mod prefix;

use std::env;
use std::path::PathBuf;

pub use prefix::{Prefix, SONAME};

/// The first program called `name` on `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|at| at.is_file())
}

/// Ferry's folder in the user's cache, shared by all checkouts and installations.
pub fn user_cache() -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    Some(cache.join("ferry"))
}

/// Where a tool that no system package supplies is installed for this user.
pub fn user_tool(name: &str) -> Option<PathBuf> {
    Some(user_cache()?.join("tools").join(name))
}
