//! Adds to the host's unoptimised code what the checker hears from it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use ferry_jit::llvm::Module;

use super::job::Job;

/// What `--check` defines. That is how each job of the compiler learns of it.
pub const CHECK_MACRO: &str = "__FERRY_CHECK__";

pub fn is_checked(front_end: &Job) -> bool {
    front_end
        .arguments
        .iter()
        .any(|it| it.to_str().is_some_and(|it| it.trim_start_matches("-D") == CHECK_MACRO))
}

/// Writes `module` to `path`, if this changes it or it `is_changed` already. `front_end` is any job of its source.
pub fn finish(
    mut module: Module<'_>,
    mut is_changed: bool,
    front_end: &Job,
    path: &Path,
) -> Result<()> {
    is_changed |= ferry_repairs::notes::in_host_code(&mut module)?;
    if is_checked(front_end) {
        let mut levels =
            front_end.arguments.iter().filter_map(|it| it.to_str()?.strip_prefix("-O"));
        ferry_check::instrument_host(&mut module, levels.next_back().is_some_and(|it| it != "0"))?;
    } else if !is_changed {
        return Ok(());
    }
    fs::write(path, module.to_bitcode()).context("cannot write a temporary file")
}
