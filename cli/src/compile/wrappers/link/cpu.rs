//! Links the image for the `host` device, which is a shared library.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ferry_builder::files;
use ferry_jit::llvm::Release;
use memchr::memmem;

use super::command::{LinkCommand, after};
use super::pieces::Piece;
use crate::compile::inputs::is_shared_library;
use crate::compile::wrappers::job::Job;
use crate::compile::wrappers::linker::is_instrumenting_runtime;

pub fn link(
    command: &LinkCommand,
    pieces: &[&Piece],
    clang: Release,
    scratch: &Path,
) -> Result<Vec<u8>> {
    let (triple, output) = (&pieces[0].triple, scratch.join("kernels.so"));
    let mut arguments =
        vec![format!("--target={triple}").into(), "-o".into(), output.clone().into()];
    let flags = "-w -shared -fPIC -Wl,-Bsymbolic,--no-undefined";
    arguments.extend(flags.split(' ').map(OsString::from));
    arguments
        .extend(command.for_compiler(triple).into_iter().filter(|it| after("-O", it).is_some()));
    for (index, piece) in pieces.iter().enumerate() {
        // libomp's functions of that name would say that there is no such memory.
        ensure!(
            memmem::find(&piece.code, b"omp_get_dyn_gprivate_").is_none(),
            "{} uses the memory of `dyn_groupprivate`, which the `host` device lacks\n\
             help: build for a GPU with --offload-arch; the virtual GPU runs that anywhere",
            piece.file.display()
        );
        let path =
            scratch.join(format!("{index}.{}", if piece.release.is_some() { "bc" } else { "o" }));
        files::write(&path, &piece.code)?;
        arguments.push(path.into());
    }
    let for_linker =
        libraries(&command.host.arguments).into_iter().chain(command.for_linker(triple));
    arguments.extend(for_linker.flat_map(|it| ["-Xlinker".into(), it]));
    Job { program: clang.tool("clang")?, arguments }.run(scratch)?;
    fs::read(output).context("the device link has left no image")
}

/// Kernels may call all the libraries that the program does.
fn libraries(words: &[OsString]) -> Vec<OsString> {
    let is_library = |word: &OsStr| {
        let path = Path::new(word);
        let is_archive = path.extension().is_some_and(|it| it == "a");
        ["-l", "-L", "-rpath"].iter().any(|it| after(it, word).is_some())
            || (is_archive || is_shared_library(path)) && !is_instrumenting_runtime(path)
    };
    let is_wanted = |[before, word]: &&[OsString; 2]| match before.to_str() {
        Some("-l" | "-L" | "-rpath" | "-rpath-link") => true,
        Some("-o" | "-dynamic-linker" | "-soname" | "-h" | "-plugin") => false,
        _ => is_library(word) && !word.as_encoded_bytes().starts_with(b"--"),
    };
    let words = [&[OsString::new()], words].concat();
    words.array_windows().filter(is_wanted).map(|[_, word]| word.clone()).collect()
}
