//! The link of a program that offloads, in place of clang's linker wrapper.
//!
//! The stock wrapper of LLVM 22 gets the objects of that release. Other releases may come without a wrapper
//! or lld, so Ferry does the same for them: it finds their [`pieces`] of device code, makes an image for each
//! [`gpu`] and [`cpu`], and hands the host's linker one more object, the [`registration`].

mod command;
mod cpu;
mod gpu;
mod pieces;
mod registration;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use command::LinkCommand;
use ferry_builder::files;
use ferry_jit::llvm::{Release, reader_of, with_release};
use ferry_repairs::releases::Interface;
use ferry_toolchain::LINKER_WRAPPER;
use ferry_toolchain::llvm::{self, MAJOR_VERSION, RELEASES_IN_WORDS};
use pieces::Piece;

use super::job::Job;
use crate::compile::targets::{Vendor, model};

pub fn link(arguments: Vec<OsString>, scratch: &Path) -> Result<()> {
    let mut command = LinkCommand::parse(&arguments);
    let pieces = pieces::find(&command.inputs.objects())?;
    let newest = newest(&pieces)?;
    if pieces.iter().all(|it| it.release.is_none_or(|it| it.0 == MAJOR_VERSION))
        && let Ok(program) = llvm::tool(LINKER_WRAPPER)
        && (newest.is_some() || Release::chosen().0 == MAJOR_VERSION)
    {
        return Job { program, arguments }.run(scratch);
    }
    let clang = newest.and_then(|it| it.release).unwrap_or_else(Release::chosen);
    command.use_libomp(&clang.libomp()?.canonicalize()?);
    let mut host = command.host.clone();
    if !pieces.is_empty() {
        ensure!(
            !host.has("-r") && !host.has("--relocatable"),
            "only clang {MAJOR_VERSION} can finish an object's image with `-r`\n\
             help: merge the objects with `ld -r`, and link the program with `ferry cc`"
        );
        let (object, reader) =
            (scratch.join("images.o"), reader_of(newest.map_or(&[], |it| &it.code))?);
        let write = || registration::object(&images(&command, &pieces, clang, scratch)?);
        files::write(&object, with_release(reader, write)?)?;
        // It comes before the libraries that it calls, and its own place among objects does not matter.
        host.arguments.insert(0, object.into());
    }
    host.run(scratch)
}

/// The piece from the newest release. Fails unless all can be linked with it.
fn newest(pieces: &[Piece]) -> Result<Option<&Piece>> {
    let known = || pieces.iter().filter_map(|it| Some((it.release?.0, it)));
    let Some((last, newest)) = known().max_by_key(|it| it.0) else { return Ok(None) };
    let generation = |release| Interface::of_release(release).map(|it| it.generation);
    if let Some((release, piece)) = known().find(|it| generation(it.0).is_none()) {
        bail!(
            "{} was compiled by LLVM {release}, which Ferry does not support\n\
             help: compile it again with clang {RELEASES_IN_WORDS}",
            piece.file.display()
        );
    }
    if let Some((release, piece)) = known().find(|it| generation(it.0) != generation(last)) {
        bail!(
            "{} was compiled by LLVM {release} and {} by LLVM {last}, whose kernels cannot be linked together\n\
             help: compile both with one release, which {} chooses, or put one in a shared library; \
             Fortran is always LLVM {MAJOR_VERSION}",
            piece.file.display(),
            newest.file.display(),
            llvm::ROOT_VARIABLE
        );
    }
    Ok(Some(newest))
}

fn images(
    command: &LinkCommand,
    all: &[Piece],
    clang: Release,
    scratch: &Path,
) -> Result<Vec<Vec<u8>>> {
    // Code for `gfx90a` also goes into the image for `gfx90a:xnack+`.
    let serves = |piece: &Piece, (triple, gpu): (&str, &str)| {
        piece.triple == triple && [gpu, model(gpu)].contains(&&*piece.processor)
    };
    let wanted = all.iter().filter(|it| !it.is_in_archive || command.extracts(&it.processor));
    let targets = BTreeSet::from_iter(wanted.map(|it| (&*it.triple, &*it.processor)));
    let image = |target @ (triple, processor): (&str, &str)| {
        let pieces = pieces::needed(all.iter().filter(|it| serves(it, target)).collect())?;
        match Vendor::of_triple(triple) {
            _ if pieces.is_empty() => Ok(None),
            Some(vendor) => gpu::link(command, &pieces, vendor, processor, scratch).map(Some),
            None => cpu::link(command, &pieces, clang, scratch).map(Some),
        }
    };
    targets.into_iter().filter_map(|it| image(it).transpose()).collect()
}
