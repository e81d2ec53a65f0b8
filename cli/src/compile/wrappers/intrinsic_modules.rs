//! A flang whose intrinsic modules are repaired.
//!
//! flang 22 takes those only from beside its own executable, so a copy of that is kept in the user's
//! cache. The host's jobs use it too, because the user's modules record the checksums of those that
//! they use.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ferry_builder::{Fingerprint, files};
use ferry_repairs::flang::ieee_module;
use ferry_toolchain::user_tool;

const MODULES: &str = "include/flang";

/// The flang that is to compile. If there can be no copy, `flang` itself serves other programs.
pub fn front_end(flang: &Path) -> PathBuf {
    make_copy(flang).unwrap_or_else(|_| flang.into())
}

fn make_copy(flang: &Path) -> Result<PathBuf> {
    let flang = flang.canonicalize()?;
    let original = flang.ancestors().nth(2).context("flang is in no installation")?;
    let name = format!("flang-{:.12}", Fingerprint::default().text(original).finish());
    let root = user_tool(&name).context("there is no cache folder")?;
    for module in files::walk(&original.join(MODULES))? {
        let place = root.join(module.strip_prefix(original)?);
        if module.ends_with(ieee_module::FILE) {
            let repaired = ieee_module::without_kind_10(&fs::read_to_string(module)?);
            files::write(&place, repaired.context("the module has no checksum")?)?;
        } else {
            files::symlink(&module, &place)?;
        }
    }
    // It finds its libraries by a relative path too.
    files::symlink(&original.join("lib"), &root.join("lib"))?;
    let copy = root.join("bin/flang");
    files::copy(&flang, &copy)?;
    Ok(copy)
}
