//! The installation that a `ferry` from `cargo install` carries. build.rs makes it.
//!
//! It is unpacked once, among the user's data and not in a cache: programs name its libraries.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use ferry_toolchain::{Prefix, user_data};

pub static BUNDLE: Option<Bundle> = include!(concat!(env!("OUT_DIR"), "/bundle.rs"));

pub struct Bundle {
    hash: &'static str,
    /// By their paths within the installation.
    entries: &'static [(&'static str, Entry)],
}

#[allow(dead_code, reason = "only a build that carries a bundle makes entries")]
enum Entry {
    File(&'static [u8]),
    Link(&'static str),
}

impl Bundle {
    /// The unpacked installation, whose `bin/ferry` leads to `command`.
    pub fn install(&self, command: &Path) -> Result<Prefix> {
        const HELP: &str = "help: set XDG_DATA_HOME to a folder that you can write to";
        let data =
            user_data().with_context(|| format!("there is no folder for libraries\n{HELP}"))?;
        let prefix = Prefix::new(data.join(format!("{}-{}", env!("CARGO_PKG_VERSION"), self.hash)));
        self.complete(&prefix, command).map_err(|cause| {
            anyhow::anyhow!("cannot unpack Ferry into {}: {cause}\n{HELP}", prefix.root().display())
        })?;
        Ok(prefix)
    }

    /// Makes whatever is missing. Each file appears whole, as a parallel build may be doing the same.
    fn complete(&self, prefix: &Prefix, command: &Path) -> io::Result<()> {
        for (name, entry) in self.entries {
            let path = prefix.root().join(name);
            match entry {
                _ if path.symlink_metadata().is_ok() => {}
                Entry::File(content) => place(&path, |draft| fs::write(draft, content))?,
                Entry::Link(target) => place(&path, |draft| symlink(target, draft))?,
            }
        }
        if fs::read_link(prefix.ferry()).is_ok_and(|target| target == command) {
            return Ok(());
        }
        place(&prefix.ferry(), |draft| symlink(command, draft))
    }
}

fn place(path: &Path, make: impl FnOnce(PathBuf) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let scratch = tempfile::tempdir_in(folder)?;
    let draft = scratch.path().join("draft");
    make(draft.clone())?;
    fs::rename(draft, path)
}
