//! File operations whose errors name the file. Files are replaced, never rewritten, so a program
//! that is running from the old one is undisturbed.

use std::path::{Path, PathBuf};
use std::{fs, process};

use anyhow::{Context, Result};

/// Creates `folder` and its parents.
pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
}

/// Has `make` write a file at the path that it is given, and then moves that to `path`.
pub fn replace(path: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if let Some(folder) = path.parent() {
        create_folder(folder)?;
    }
    let draft = path.with_added_extension(format!("{}.part", process::id()));
    let outcome = make(&draft).and_then(|()| Ok(fs::rename(&draft, path)?));
    if outcome.is_err() {
        fs::remove_file(&draft).ok();
    }
    outcome.with_context(|| format!("cannot write {}", path.display()))
}

/// Writes `content` to `path`, unless it is there already.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == content.as_ref()) {
        return Ok(());
    }
    replace(path, |draft| Ok(fs::write(draft, content)?))
}

/// Copies a file or symbolic link. A file keeps its time, which is how a later copy is skipped.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    if let Ok(target) = fs::read_link(from) {
        return symlink(&target, to);
    }
    let identity = |path| fs::metadata(path).and_then(|file| Ok((file.len(), file.modified()?)));
    let source = identity(from).with_context(|| format!("cannot read {}", from.display()))?;
    if identity(to).is_ok_and(|copy| copy == source) {
        return Ok(());
    }
    replace(to, |draft| {
        fs::copy(from, draft)?;
        Ok(fs::File::open(draft)?.set_modified(source.1)?)
    })
}

/// Copies every file under `from` to the same place under `to`.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    walk(from)?.iter().try_for_each(|file| copy(file, &to.join(file.strip_prefix(from)?)))
}

/// Makes `link` a symbolic link to `target`.
pub fn symlink(target: &Path, link: &Path) -> Result<()> {
    if fs::read_link(link).is_ok_and(|old| old == target) {
        return Ok(());
    }
    replace(link, |draft| Ok(std::os::unix::fs::symlink(target, draft)?))
}

/// Every file and symbolic link under `folder`, sorted.
pub fn walk(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?
    {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            found.extend(walk(&entry.path())?);
        } else {
            found.push(entry.path());
        }
    }
    found.sort();
    Ok(found)
}
