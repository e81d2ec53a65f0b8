//! `cargo xtask install` and `cargo xtask dist`.

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::{Result, anyhow};
use ferry_builder::{Prefix, Workspace, package, status};
use ferry_toolchain::shell_words;

pub fn install(workspace: &Workspace, built: &Prefix, folder: &Path) -> Result<()> {
    let prefix = Prefix::new(path::absolute(expand_home(folder))?);
    package::copy(workspace, built, &prefix).map_err(|cause| {
        anyhow!("{cause:#}\nhelp: choose a --prefix that you can write to, such as ~/.local")
    })?;
    status("Installed", prefix.ferry().display());
    let path = env::var_os("PATH").unwrap_or_default();
    if !env::split_paths(&path).any(|folder| folder == prefix.bin()) {
        status("Next", format!("export PATH={}:$PATH", shell_words([prefix.bin()])));
    }
    Ok(())
}

pub fn dist(workspace: &Workspace, built: &Prefix) -> Result<()> {
    let tarball = package::tarball(workspace, built, &workspace.target().join("dist"))?;
    status("Packed", tarball.display());
    Ok(())
}

/// Shells leave the `~` of `--prefix=~/.local` as it is.
fn expand_home(folder: &Path) -> PathBuf {
    match (folder.strip_prefix("~"), env::home_dir()) {
        (Ok(within), Some(home)) => home.join(within),
        _ => folder.into(),
    }
}
