//! Finds the test programs.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use ferry_builder::files;

use crate::build::compiler_for;
use crate::{Case, directives, programs_folder};

/// Every case of every program. Sources in a folder called `support` are no tests by themselves.
pub fn cases() -> Result<Vec<Case>> {
    cases_in(&programs_folder())
}

/// As [`cases`], for a copy of the programs under `root`.
pub fn cases_in(root: &Path) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for source in files::walk(root)? {
        let relative = source.strip_prefix(root)?;
        if compiler_for(&source).is_some() && !relative.iter().any(|part| part == "support") {
            cases.extend(read(&source, relative).with_context(|| source.display().to_string())?);
        }
    }
    Ok(cases)
}

fn read(source: &Path, relative: &Path) -> Result<Vec<Case>> {
    let name = relative.with_extension("");
    directives::parse(source, &name.to_string_lossy(), &fs::read_to_string(source)?)
}
