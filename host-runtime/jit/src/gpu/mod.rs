//! Bitcode becomes code for the GPU that is present.

mod amd;
mod attributes;
mod composite;
mod maths;
mod ptx;
mod services;
mod stack_atomics;

use std::fs;
use std::path::PathBuf;

use ferry_plugin::{Error, Result};

use crate::Options;
use crate::llvm::{Context, FileKind, Module, TargetMachine};

pub use amd::{AmdTarget, TargetId};
pub use ptx::{Capability, CudaVersion, PtxTarget, PtxVersion};
pub use services::{note_null_mallocs, waive_unused_services};

/// What the steps below need to know of a family of GPUs.
struct Vendor {
    /// Starts the name of every function of its maths library.
    maths_prefix: &'static str,
    /// That library's name for the C function `name`, on `float` or else on `double`.
    maths_name: fn(name: &str, single: bool) -> String,
    /// The intrinsics of that library's functions that its code generator has exact code for.
    exact_intrinsics: &'static [&'static str],
    /// The functions that its driver supplies when it loads an image.
    supplied_by_driver: &'static [&'static str],
    /// Amends the optimised code for what its hardware lacks.
    finish: for<'c> fn(&'c Context, &mut Module<'c>, &TargetMachine) -> Result<()>,
    output: FileKind,
}

/// A vendor's maths library.
struct Maths {
    library: PathBuf,
    /// IR that defines the constants which it leaves open.
    settings: String,
}

impl Vendor {
    /// Compiles `bitcode`. `find_maths` is asked for the library only if that is needed.
    fn compile(
        &self,
        options: &Options,
        bitcode: &[u8],
        machine: &TargetMachine,
        find_maths: impl FnOnce() -> Result<Maths, String>,
    ) -> Result<Vec<u8>> {
        let context = Context::new()?;
        let mut module = options.read_module(&context, bitcode)?;
        module.retarget(machine);
        // An unoptimised link keeps the whole device runtime, and all that it calls.
        module.run_passes("globaldce", Some(machine))?;
        composite::link(&context, &mut module, machine)?;
        maths::link_adapters(self, &context, &mut module, machine)?;
        self.link_maths(&context, &mut module, machine, find_maths)?;
        ferry_repairs::at_load(&module);
        module.forget_processor();
        if options.skip_opt {
            module.run_passes("always-inline,globaldce", Some(machine))?;
        } else {
            // OpenMPOpt runs only with this flag. It has had its turn at the link, and would now
            // call runtime functions that are gone.
            module.remove_flag("openmp");
            module.run_passes(&format!("default<O{}>", options.opt_level as u8), Some(machine))?;
        }
        (self.finish)(&context, &mut module, machine)?;
        note_null_mallocs(&module);
        waive_unused_services(&module);
        options.dump_optimised(&module)?;
        self.check_complete(&module)?;
        module.emit(machine, self.output)
    }

    fn link_maths<'c>(
        &self,
        context: &'c Context,
        module: &mut Module<'c>,
        machine: &TargetMachine,
        find: impl FnOnce() -> Result<Maths, String>,
    ) -> Result<()> {
        let needed = module.needed_functions();
        let Some(function) = needed.iter().find(|name| name.starts_with(self.maths_prefix)) else {
            return Ok(());
        };
        let Maths { library: path, settings } = find()
            .map_err(|missing| Error::Image(format!("a kernel calls `{function}`: {missing}")))?;
        let bytes = fs::read(&path)
            .map_err(|error| Error::Image(format!("cannot read `{}`: {error}", path.display())))?;
        link_library(module, context.parse(&bytes, &path.to_string_lossy())?, machine)?;
        link_library(module, context.parse(settings.as_bytes(), "settings")?, machine)
    }

    /// The driver would say only that the image is invalid.
    fn check_complete(&self, module: &Module<'_>) -> Result<()> {
        let mut missing = module.needed_functions();
        missing.retain(|name| {
            !name.starts_with("llvm.") && !self.supplied_by_driver.contains(&name.as_str())
        });
        missing.extend(module.needed_variables());
        if missing.is_empty() {
            return Ok(());
        }
        Err(Error::Image(format!(
            "the kernels use `{}`, which no device code defines\n\
             help: put each definition under `omp declare target`, and link the file that has it",
            missing.join("`, `")
        )))
    }
}

fn link_library<'c>(
    module: &mut Module<'c>,
    mut library: Module<'c>,
    machine: &TargetMachine,
) -> Result<()> {
    library.retarget(machine);
    library.make_library();
    module.link(library)
}
