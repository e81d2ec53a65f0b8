//! Links and optimises the image for one GPU, as the stock linkers do under the same options.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use ferry_jit::gpu::{AmdTarget, TargetId};
use ferry_jit::llvm::{
    Context, Module, OptLevel, TargetMachine, producer, reader_of, set_process_options,
    with_release,
};

use super::command::{LinkCommand, after};
use super::pieces::Piece;
use crate::compile::inputs::Inputs;
use crate::compile::pipeline::{Level, NO_VECTOR_LOOPS, PASSES};
use crate::compile::targets::{self, Vendor};
use crate::compile::wrappers::linker::{self, PACK_SHARED_VARIABLES, STOP_AT_BITCODE};
use crate::compile::wrappers::partitions;
use crate::compile::{marker, response};

pub fn link(
    command: &LinkCommand,
    pieces: &[&Piece],
    vendor: Vendor,
    gpu: &str,
    scratch: &Path,
) -> Result<Vec<u8>> {
    let options = response::expand(&command.for_linker(vendor.triple()))?;
    let values = |start| options.iter().filter_map(move |it| after(start, it)?.to_str());
    let passes = values(PASSES).next_back().map_or(Level::default().passes(), str::to_owned);
    // With that option, LLVM 23 lists every pass. Its purpose is to hide warnings, which we never show.
    let is_wanted = |option: &&str| option.starts_with('-') && *option != NO_VECTOR_LOOPS;
    let for_llvm = values("--plugin-opt=").filter(is_wanted).map(str::to_owned);
    let packing = |is_on: bool| format!("{PACK_SHARED_VARIABLES}={is_on}");
    set_process_options(&Vec::from_iter(for_llvm.chain([packing(false)])))?;

    let features = match vendor {
        Vendor::Nvidia => format!("+ptx{}", targets::oldest_ptx(gpu)),
        Vendor::Amd => String::new(),
    };
    let machine =
        || TargetMachine::new(vendor.triple(), targets::model(gpu), &features, OptLevel::O2);
    let linked = join(pieces, &options, &machine()?)?;
    let release = reader_of(&linked)?;
    let optimise = |bitcode: Vec<u8>| {
        with_release(release, || {
            let context = Context::new()?;
            let mut image = context.parse(&bitcode, "the linked kernels")?;
            hide(&image);
            image.run_passes(&passes, Some(&machine()?))?;
            Ok(image.to_bitcode())
        })
    };
    let is_large = partitions::is_large(pieces.iter().map(|it| &it.code));
    let bitcode = match is_large && passes != Level::O0.passes() {
        true => partitions::optimise_each(&linked, &optimise)?,
        false => optimise(linked)?,
    };
    linker::check_complete(&bitcode)?;
    if command.embeds_bitcode || options.iter().any(|it| it == STOP_AT_BITCODE) {
        return Ok(bitcode);
    }
    set_process_options(&[packing(true)])?;
    if vendor == Vendor::Amd {
        return Ok(AmdTarget::for_card(&TargetId::parse(gpu), &bitcode)?.compile_ahead(&bitcode)?);
    }
    let cubin = scratch.join("kernels.cubin");
    linker::make_cubin(&bitcode, gpu, &cubin, scratch)?;
    fs::read(cubin).context("nvlink has left no image")
}

/// The pieces and the libraries among `options`, such as the device runtime, as one module.
fn join(pieces: &[&Piece], options: &[OsString], machine: &TargetMachine) -> Result<Vec<u8>> {
    let mut inputs = Inputs::default();
    for option in options {
        match Path::new(option) {
            path if path.extension().is_some_and(|it| it == "bc") => inputs.add_object(path),
            _ => inputs.add_linker_word(option.as_encoded_bytes()),
        }
    }
    let context = Context::new()?;
    let mut image = context.parse(b"", "kernels")?;
    image.retarget(machine);
    let mut add = |code: &[u8], file: &Path| {
        ensure!(
            producer(code).is_some(),
            "{} holds a GPU's native code, which Ferry cannot link with this release of clang\n\
             help: compile it with `ferry cc`, or with the flags that `ferry flags` prints",
            file.display()
        );
        let mut module = context.parse(code, &file.to_string_lossy())?;
        module.retarget(machine);
        ferry_repairs::releases::upgrade(&module);
        Ok(image.link(module)?)
    };
    pieces.iter().try_for_each(|it| add(&it.code, &it.file))?;
    for file in inputs.objects() {
        let bytes = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        marker::members(&bytes).into_iter().try_for_each(|it| add(it, &file))?;
    }
    hide(&image);
    Ok(image.to_bitcode())
}

/// Nothing outside the image can name a hidden symbol.
fn hide(image: &Module<'_>) {
    image
        .symbols()
        .filter(|it| it.is_hidden() && !it.is_declaration())
        .for_each(|it| it.make_local());
}
