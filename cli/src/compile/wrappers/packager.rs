//! Repairs clang's device code before it is optimised.
//!
//! clang runs its own front end, so the first step that we can take over is the packager. [`DEFER`]
//! makes each device's job skip the optimiser, and leave its command line in its bitcode. We repair
//! that bitcode, and run the same command on it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ferry_jit::llvm::{Context, Module};
use ferry_toolchain::{PACKAGER, llvm};
use memchr::memmem;

use super::host_code::{self, Origin};
use super::job::{self, Job};

/// Options for the front end of each device whose code is bitcode.
pub const DEFER: [&str; 2] = ["-disable-llvm-passes", "-fembed-bitcode=marker"];

pub fn package(arguments: Vec<OsString>, scratch: &Path) -> Result<()> {
    let mut origin = None;
    for image in arguments.iter().filter_map(|it| image_file(it)).filter(|it| is_bitcode(it)) {
        origin = finish(image, scratch)?.or(origin);
    }
    host_code::repair(origin, scratch)?;
    Job { program: llvm::tool(PACKAGER)?, arguments }.run(scratch)
}

/// The path in `--image=file=PATH,triple=...`.
fn image_file(argument: &OsStr) -> Option<&Path> {
    let rest = argument.as_bytes().strip_prefix(b"--image=file=")?;
    Some(OsStr::from_bytes(&rest[..memmem::rfind(rest, b",triple=")?]).as_ref())
}

fn is_bitcode(path: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"BC\xc0\xde"
}

/// Replaces `image` by what the front end would have written, had it no faults.
fn finish(image: &Path, scratch: &Path) -> Result<Option<Origin>> {
    let context = Context::new()?;
    let module = job::read_module(&context, image)?;
    let Some(mut arguments) = take_command_line(&module) else { return Ok(None) };
    arguments.retain(|word| !DEFER.iter().any(|it| word == it));
    // The line lacks the user's `-W` options. The host's job still says which loops stay scalar.
    arguments.extend(["-Wno-pass-failed", "-x", "ir", "-o"].map(OsString::from));
    arguments.extend([image.into(), job::repair(&module, scratch)?.into()]);
    let optimiser = Job { program: llvm::tool("clang")?, arguments };
    optimiser.run(scratch)?;
    let host_bitcode = optimiser.value("-fopenmp-host-ir-file-path").ok().map(PathBuf::from);
    Ok(Some(Origin { source: module.source_name(), host_bitcode }))
}

fn take_command_line(module: &Module<'_>) -> Option<Vec<OsString>> {
    let line = module.variable("llvm.cmdline")?.initialiser()?.as_bytes()?;
    for name in ["llvm.cmdline", "llvm.embedded.module"] {
        module.variable(name).into_iter().for_each(|it| module.erase_kept_variable(it));
    }
    let words = line.strip_suffix(&[0])?.split(|&byte| byte == 0);
    Some(words.map(|word| OsStr::from_bytes(word).into()).collect())
}
