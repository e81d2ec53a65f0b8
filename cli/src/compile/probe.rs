//! The programs with which autoconf, CMake and Meson ask whether a library has a function.
//!
//! They declare it wrongly on purpose, as `char cos();`. For a GPU that clashes with what clang
//! declares before each source, so the function would count as missing.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use super::invocation::Invocation;

/// These leave out clang's header for GPUs, and its built-in functions.
pub const FLAGS: [&str; 3] = ["--no-offload-inc", "-Xarch_device", "-fno-builtin"];

/// Far more than a probe with all the definitions of a large `configure` run.
const MAX_BYTES: u64 = 1 << 18;

/// The only headers that probes include.
const HEADERS: [&str; 2] = ["<limits.h>", "<assert.h>"];

/// Whether it compiles one source that can have no kernel, and so does without those declarations.
pub fn is_probe(invocation: &Invocation) -> bool {
    let [source] = &invocation.inputs.sources[..] else { return false };
    let forces_header = |word: &OsString| word.to_string_lossy().contains("-include");
    !invocation.passed_on.iter().any(forces_header) && stands_alone(source)
}

fn stands_alone(source: &Path) -> bool {
    let is_small = source.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_BYTES);
    is_small && fs::read_to_string(source).is_ok_and(|text| !text.lines().any(may_bring_kernel))
}

fn may_bring_kernel(line: &str) -> bool {
    let has_word = |word| line.split(|c: char| !c.is_alphanumeric()).any(|it| it == word);
    let directive = line.trim_start().strip_prefix('#').unwrap_or_default().trim_start();
    let includes = directive.starts_with("include") && !HEADERS.iter().any(|it| line.contains(it));
    includes || has_word("omp")
}
