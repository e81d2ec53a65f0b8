//! Lets a program for NVIDIA GPUs use `ieee_arithmetic`.
//!
//! flang's module has procedures for `real(10)`, a type that it refuses on that target, so any `use`
//! of it fails. flang 22 takes intrinsic modules only from beside its own executable. So a copy of
//! that executable is kept in the user's cache, beside a module without those procedures. The host's
//! jobs use it too, because the user's modules record the checksums of those that they use.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ferry_builder::{Fingerprint, files};
use ferry_toolchain::user_tool;

const MODULES: &str = "include/flang";
const IEEE: &str = "ieee_arithmetic.mod";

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
        if module.ends_with(IEEE) {
            files::write(&place, without_kind_10(&fs::read_to_string(module)?)?)?;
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

/// Each such procedure has `_a10` in its name, and an `interface` block of its own.
fn without_kind_10(module: &str) -> Result<String> {
    let (header, body) = module.split_once('\n').context("the module has no header")?;
    let (header, _) = header.split_once("sum:").context("the module has no checksum")?;
    let is_kind_10 = |line: &&str| line.contains("_a10");
    let (mut kept, mut lines) = (String::new(), body.split_inclusive('\n').peekable());
    while let Some(line) = lines.next() {
        if line == "interface\n" && lines.peek().is_some_and(is_kind_10) {
            lines.find(|line| *line == "end interface\n");
        } else if !is_kind_10(&line) {
            kept += line;
        }
    }
    Ok(format!("{header}sum:{:016x}\n{kept}", fnv1a(&kept)))
}

/// The checksum of flang's module files.
fn fnv1a(text: &str) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    text.bytes().fold(0xcbf2_9ce4_8422_2325, step)
}
