//! The installation that a `ferry` from `cargo install` carries. build.rs makes it.
//!
//! It is unpacked once, among the user's data and not in a cache: programs name its libraries.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use ferry_builder::files;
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
        self.complete(&prefix, command)
            .map_err(|cause| anyhow!("cannot unpack Ferry's libraries: {cause:#}\n{HELP}"))?;
        Ok(prefix)
    }

    /// Makes whatever is missing. Each file appears whole, as a parallel build may be doing the same.
    fn complete(&self, prefix: &Prefix, command: &Path) -> Result<()> {
        for (name, entry) in self.entries {
            let path = prefix.root().join(name);
            match entry {
                _ if path.symlink_metadata().is_ok() => {}
                Entry::File(content) => files::write(&path, content)?,
                Entry::Link(target) => files::symlink(target.as_ref(), &path)?,
            }
        }
        files::symlink(command, &prefix.ferry())
    }
}
