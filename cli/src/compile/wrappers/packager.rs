//! Repairs clang's device code before it is optimised.
//!
//! clang runs its own front end, so the first step that we can take over is the packager. [`DEFER`]
//! makes each device's job skip the optimiser, and leave its command line in its bitcode. We repair
//! that bitcode, and run the same command on it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use ferry_builder::files;
use ferry_jit::llvm::{Context, Module, Release, with_release};
use ferry_plugin::Container;
use ferry_toolchain::{PACKAGER, llvm};
use memchr::memmem;

use super::host_code;
use super::job::{self, Job};
use super::source::{self, Origin};

/// Options for the front end of each device whose code is bitcode.
pub const DEFER: [&str; 2] = ["-disable-llvm-passes", "-fembed-bitcode=marker"];

/// The argument `--image=file=PATH,triple=...`.
pub(super) struct Image<'a> {
    pub file: &'a Path,
    /// All that follows the path.
    pub target: &'a [u8],
}

impl<'a> Image<'a> {
    pub fn parse(argument: &'a OsStr) -> Option<Self> {
        let rest = argument.as_bytes().strip_prefix(b"--image=file=")?;
        let (file, target) = rest.split_at(memmem::rfind(rest, b",triple=")?);
        Some(Self { file: OsStr::from_bytes(file).as_ref(), target })
    }

    fn container(&self) -> Result<Vec<u8>> {
        let pairs = str::from_utf8(self.target)?.split(',').filter_map(|it| it.split_once('='));
        let payload = std::fs::read(self.file).context("the compiler has left no device code")?;
        let container = Container { strings: pairs.collect(), payload: &payload };
        ensure!(
            container.get("kind") == "openmp",
            "only clang {} offloads this language by itself\nhelp: build it with `ferry nvcc` or `ferry hipcc`",
            llvm::MAJOR_VERSION
        );
        Ok(container.write().0)
    }
}

pub fn package(arguments: Vec<OsString>, scratch: &Path) -> Result<()> {
    let release = Release::chosen();
    let images = Vec::from_iter(arguments.iter().filter_map(|it| Image::parse(it)));
    // The compiler reads what we write.
    with_release(release, || repair(&images, scratch))?;
    if release.0 == llvm::MAJOR_VERSION {
        return Job { program: llvm::tool(PACKAGER)?, arguments }.run(scratch);
    }
    let containers = images.iter().map(Image::container).collect::<Result<Vec<_>>>()?;
    let job = Job { program: PACKAGER.into(), arguments };
    files::write(job.value("-o")?.as_ref(), containers.concat())
}

fn repair(images: &[Image<'_>], scratch: &Path) -> Result<()> {
    let bitcode = Vec::from_iter(images.iter().map(|it| it.file).filter(|it| is_bitcode(it)));
    let origin = bitcode.iter().find_map(|file| origin(file).transpose()).transpose()?;
    source::repair(origin.as_ref(), images, scratch)?;
    origin.as_ref().map(finish_host).transpose()?;
    bitcode.into_iter().try_for_each(|file| finish(file, scratch))
}

fn finish_host(Origin { front_end, host_bitcode, .. }: &Origin) -> Result<()> {
    let Some(path) = host_bitcode else {
        ensure!(
            !host_code::is_checked(front_end),
            "`--check` cannot change the files that `-save-temps` keeps\nhelp: leave one of the two out"
        );
        return Ok(());
    };
    let context = Context::new()?;
    host_code::finish(job::read_module(&context, path)?, false, front_end, path)
}

pub(super) fn is_bitcode(path: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"BC\xc0\xde"
}

fn origin(image: &Path) -> Result<Option<Origin>> {
    let context = Context::new()?;
    let module = job::read_module(&context, image)?;
    Ok(take_command(&module)?.map(|front_end| Origin::new(module.source_name(), front_end)))
}

/// Replaces `image` by what the front end would have written, had it no faults.
fn finish(image: &Path, scratch: &Path) -> Result<()> {
    let context = Context::new()?;
    let module = job::read_module(&context, image)?;
    let Some(mut optimiser) = take_command(&module)? else { return Ok(()) };
    let arguments = &mut optimiser.arguments;
    arguments.retain(|word| !DEFER.iter().any(|it| word == it));
    // The line lacks the user's `-W` options. The host's job still says which loops stay scalar.
    arguments.extend(["-Wno-pass-failed", "-x", "ir", "-o"].map(OsString::from));
    arguments.extend([image.into(), job::repair(&module, scratch)?.into()]);
    optimiser.run(scratch)
}

fn take_command(module: &Module<'_>) -> Result<Option<Job>> {
    let line = module.variable("llvm.cmdline").and_then(|it| it.initialiser()?.as_bytes());
    let Some(words) = line.as_ref().and_then(|it| it.strip_suffix(&[0])) else { return Ok(None) };
    for name in ["llvm.cmdline", "llvm.embedded.module"] {
        module.variable(name).into_iter().for_each(|it| module.erase_kept_variable(it));
    }
    let arguments = words.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).into());
    Ok(Some(Job { program: Release::chosen().tool("clang")?, arguments: arguments.collect() }))
}
