//! The source tree, and how cargo is run in it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Prefix;

/// How the host side is compiled. The device runtime is always optimised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// Unoptimised, with debug assertions; far faster to build.
    Dev,
    /// What users get.
    Release,
}

impl Profile {
    /// The value for cargo's `--profile`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Dev => "dev",
            Self::Release => "release",
        }
    }
}

/// A checkout of Ferry, and the folder that its builds write to.
#[derive(Clone, Debug)]
pub struct Workspace {
    root: PathBuf,
    target: PathBuf,
}

impl Workspace {
    /// The checkout in which cargo is running us, or else the one that this crate was compiled from.
    pub fn locate() -> Self {
        let compiled_in = Path::new(env!("CARGO_MANIFEST_DIR"));
        let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
        let mut folders = package.ancestors().chain(compiled_in.ancestors());
        let root = folders.find(|at| at.is_absolute() && at.join("builder/src/device").is_dir());
        let root = root.unwrap_or(compiled_in).to_owned();
        let target = root.join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
        Self { root, target }
    }

    /// The same checkout, building into `target`.
    pub fn with_target(self, target: PathBuf) -> Self {
        Self { target, ..self }
    }

    /// The top of the source tree.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder for everything built.
    pub fn target(&self) -> &Path {
        &self.target
    }

    /// The installation that tests, benchmarks and the demo use.
    pub fn prefix(&self) -> Prefix {
        Prefix::new(self.target.join("ferry"))
    }

    /// Where cargo leaves the programs and libraries of `profile`.
    pub fn artifacts(&self, profile: Profile) -> PathBuf {
        self.target.join(match profile {
            Profile::Dev => "debug",
            Profile::Release => "release",
        })
    }

    /// `cargo <subcommand>`, to run at the top of the source tree.
    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.current_dir(&self.root).env("CARGO_TARGET_DIR", &self.target).arg(subcommand);
        // Under a build script, sharing the outer cargo's folder would wait for its lock for ever.
        cargo.env("CARGO_BUILD_BUILD_DIR", &self.target);
        // Cargo gives build scripts an empty one, which would hide RUSTFLAGS.
        if env::var_os("CARGO_ENCODED_RUSTFLAGS").is_some_and(|flags| flags.is_empty()) {
            cargo.env_remove("CARGO_ENCODED_RUSTFLAGS");
        }
        // These describe the package that cargo is running. Build scripts watch some of them, so
        // passing them on would rebuild dependencies whenever the caller changes.
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
                cargo.env_remove(&name);
            }
        }
        cargo
    }
}
