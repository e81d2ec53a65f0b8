//! Ferry's own device link: from the bitcode of any language and the device runtime to one image.
//!
//! It needs only libLLVM, and none of a compiler's linkers.

use std::fs;

use anyhow::{Context as _, Result, bail, ensure};
use ferry_jit::llvm::ir::AttributeIndex;
use ferry_jit::llvm::{Context, Module, OptLevel, TargetMachine};
use object::read::archive::ArchiveFile;

use crate::compile::targets::{self, Vendor};
use crate::installation;

/// What Ferry lacks, by the start of a symbol or of a line of assembly that needs it.
const ABSENT: [(&str, &[&str]); 2] = [
    (
        "textures and surfaces",
        &[
            "llvm.nvvm.tex",
            "llvm.nvvm.suld",
            "llvm.nvvm.sust",
            "__ockl_image",
            "tex.",
            "tld4.",
            "suld.",
            "sust.",
        ],
    ),
    ("launches and runtime calls in kernels (dynamic parallelism)", &["cuda", "__cuda"]),
];

/// Links `modules`, of which there is at least one, for `gpu`.
pub fn link<'c>(context: &'c Context, modules: Vec<Module<'c>>, gpu: &str) -> Result<Vec<u8>> {
    let mut modules = modules.into_iter();
    let mut image = modules.next().context("there is no device code to link")?;
    modules.try_for_each(|it| image.link(it))?;
    let vendor = Vendor::of_gpu(gpu).context("the device code is for no GPU that Ferry knows")?;
    let machine = TargetMachine::new(vendor.triple(), targets::model(gpu), "", OptLevel::O3)?;
    keep_only_kernels(&mut image)?;
    // NVIDIA's driver has its own `printf` and `malloc`.
    let is_runtimes = |name: &String| !name.starts_with("llvm.") && !name.starts_with("__ocml_");
    if vendor == Vendor::Amd && image.needed_functions().iter().any(is_runtimes) {
        link_runtime(context, &mut image, vendor)?;
        keep_only_kernels(&mut image)?;
    }
    let is_optimised = image
        .definitions()
        .iter()
        .any(|it| it.is_kernel() && !it.has_attribute(AttributeIndex::Function, "optnone"));
    let passes = if is_optimised { "default<O3>" } else { "always-inline,globaldce" };
    image.run_passes(passes, Some(&machine))?;
    refuse_absent(&image)?;
    let bitcode = image.to_bitcode();
    let missing = ferry_plugin_vgpu::undefined_symbols(&bitcode)?;
    ensure!(
        missing.is_empty(),
        "no device code defines what the kernels use:\n  {}\n\
         help: if another source has it, compile both with `-rdc=true` or `-fgpu-rdc`, and link them",
        missing.join("\n  ")
    );
    Ok(bitcode)
}

/// And the variables that the host may ask for.
fn keep_only_kernels(image: &mut Module<'_>) -> Result<()> {
    image.definitions().into_iter().filter(|it| !it.is_kernel()).for_each(|it| it.make_local());
    image
        .variables()
        .into_iter()
        .filter(|it| it.is_hidden() && !it.is_declaration())
        .for_each(|it| it.make_local());
    Ok(image.run_passes("globaldce", None)?)
}

fn link_runtime<'c>(context: &'c Context, image: &mut Module<'c>, vendor: Vendor) -> Result<()> {
    let path = installation::locate()?.device_archive(vendor.triple());
    let archive = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
    for member in ArchiveFile::parse(&*archive)?.members() {
        let runtime = context.parse(member?.data(&*archive)?, "the device runtime")?;
        // Its optimiser would look for the regions of OpenMP kernels.
        ["openmp", "openmp-device"].into_iter().for_each(|flag| runtime.remove_flag(flag));
        image.link(runtime)?;
    }
    Ok(())
}

fn refuse_absent(image: &Module<'_>) -> Result<()> {
    for call in image.instructions() {
        let Some(callee) = call.callee() else { continue };
        let declared = || callee.as_function().filter(|it| it.is_declaration()).map(|it| it.name());
        let Some(name) = callee.as_assembly().or_else(declared) else { continue };
        let is_needed = |starts: &[&str]| {
            starts.iter().any(|it| name.trim_start_matches(['{', ' ', '\n', '\t']).starts_with(it))
        };
        if let Some((feature, _)) = ABSENT.iter().find(|it| is_needed(it.1)) {
            let user = ferry_symbols::demangle(&call.function().name());
            bail!(
                "`{user}` needs `{}`, and Ferry has no {feature}\nhelp: build that source with the vendor's compiler",
                name.trim()
            );
        }
    }
    Ok(())
}
