//! What an installation holds besides binaries, and the tarball of all of it.

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{Prefix, Run, Workspace, files};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Installs the `package` folder: the header, and the files for CMake and pkg-config.
pub fn install(workspace: &Workspace, prefix: &Prefix) -> Result<()> {
    let folder = workspace.root().join("package");
    for file in files::walk(&folder)? {
        let text = fs::read_to_string(&file).with_context(|| file.display().to_string())?;
        let installed = prefix.root().join(file.strip_prefix(&folder)?);
        files::write(&installed, text.replace("@VERSION@", VERSION))?;
    }
    files::copy(&workspace.root().join("LICENSE"), &prefix.root().join("share/doc/ferry/LICENSE"))
}

/// Copies `built` to `prefix`, with the manual, the examples and the shell completions.
pub fn copy(workspace: &Workspace, built: &Prefix, prefix: &Prefix) -> Result<()> {
    files::copy_tree(built.root(), prefix.root())?;
    let share = prefix.root().join("share");
    let manual = share.join("doc/ferry");
    files::copy(&workspace.root().join("README.md"), &manual.join("README.md"))?;
    for part in ["docs", "examples"] {
        files::copy_tree(&workspace.root().join(part), &manual.join(part))?;
    }
    for (shell, file) in [
        ("bash", "bash-completion/completions/ferry"),
        ("fish", "fish/vendor_completions.d/ferry.fish"),
        ("zsh", "zsh/site-functions/_ferry"),
    ] {
        let script = Command::new(built.ferry()).args(["completions", shell]).read()?;
        files::write(&share.join(file), script + "\n")?;
    }
    Ok(())
}

/// Packs what [`copy`] installs into a tarball in `folder`, and returns its path.
pub fn tarball(workspace: &Workspace, built: &Prefix, folder: &Path) -> Result<PathBuf> {
    let name = format!("ferry-{VERSION}-{ARCH}-linux");
    let (staged, tarball) = (folder.join(&name), folder.join(format!("{name}.tar.gz")));
    if staged.exists() {
        fs::remove_dir_all(&staged)?;
    }
    copy(workspace, built, &Prefix::new(&staged))?;
    files::replace(&tarball, |draft| {
        let mut tar = Command::new("tar");
        tar.args(["--create", "--gzip", "--force-local", "--sort=name", "--mode=a+rX,go-w"]);
        tar.args(["--owner=0", "--group=0", "--numeric-owner", "--file"]).arg(draft);
        tar.arg("--directory").arg(folder).arg(&name).run()
    })?;
    fs::remove_dir_all(staged)?;
    Ok(tarball)
}
