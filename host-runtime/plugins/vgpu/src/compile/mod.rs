//! From GPU bitcode to a native library. Each step is one module, and [`lower`] gives their order.

mod builtins;
mod call_graph;
mod emit;
mod entry;
mod escapes;
mod exports;
mod host;
mod kernels;
mod locations;
mod lookahead;
mod pointers;
mod polling;
mod positions;
mod probes;
mod ptx;
mod retarget;
mod shared;
mod sites;
mod spills;
mod split;
mod subscribers;
mod turns;
mod volatile;

use ferry_jit::llvm::{
    Context, FileKind, Module, OptLevel, TargetMachine, reader_of, with_release,
};
use ferry_jit::{Compiled, Options};
use ferry_plugin::{Architecture, Image, Result};

use crate::card::Vendor;
use crate::events::Subscriber;
use crate::manifest::Manifest;
use exports::Exports;
pub use probes::{Probe, Probes};

/// The GPU's optimiser has done the heavy work. This cleans up after lowering, and lifts out of the
/// loop over threads what is the same for all.
const CLEAN_UP: &str = "function(lower-expect,lower-constant-intrinsics,sroa,early-cse<memssa>,\
    instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm<allowspeculation>,simple-loop-unswitch),\
    gvn,jump-threading,instcombine<no-verify-fixpoint>,simplifycfg),globaldce";

/// The library for `image`, from the cache if it is there. Kernels are split only if `splits`.
pub fn compile(
    image: &Image<'_>,
    subscribers: &[&dyn Subscriber],
    splits: bool,
) -> Result<Compiled> {
    let options = Options::from_environment();
    let processor = host::processor();
    let vendor =
        if image.architecture == Architecture::Amdgpu { Vendor::Amd } else { Vendor::Nvidia };
    let mut inputs = vec![
        if splits { b"vgpu" } else { &b"vgpu on fibers"[..] },
        processor.as_bytes(),
        image.bytes,
    ];
    inputs.extend(subscribers.iter().map(|it| it.name().as_bytes()));
    let generate = || {
        let context = Context::new()?;
        let mut module = options.read_module(&context, image.bytes)?;
        let unoptimised = options.skip_opt || kernels::are_unoptimised(&module);
        let level = if unoptimised { OptLevel::O0 } else { options.opt_level.min(OptLevel::O2) };
        let machine = TargetMachine::new(host::TRIPLE, processor, "", level)?;
        lower(&mut module, vendor, &machine, subscribers, splits && level != OptLevel::O0)?;
        module.verify()?;
        if level != OptLevel::O0 {
            module.run_passes(CLEAN_UP, Some(&machine))?;
        }
        options.dump_optimised(&module)?;
        let mut library = host::link(&module.emit(&machine, FileKind::Object)?)?;
        locations::forget_address_spaces(&mut library);
        Ok(library)
    };
    options.compile(&inputs, || with_release(reader_of(image.bytes)?, generate))
}

/// What the kernels in `bitcode` use, and no GPU would supply. Each comes with one of its users.
pub fn undefined_symbols(bitcode: &[u8]) -> Result<Vec<String>> {
    with_release(reader_of(bitcode)?, || find_undefined(bitcode))
}

fn find_undefined(bitcode: &[u8]) -> Result<Vec<String>> {
    let context = Context::new()?;
    let mut module = context.parse(bitcode, "the linked kernels")?;
    let vendor = if module.triple().starts_with("amdgcn") { Vendor::Amd } else { Vendor::Nvidia };
    let (card, kernels) = (kernels::card(&module, vendor), kernels::find(&module));
    let mut exports = Exports::default();
    exports.variables(&module);
    exports.keep_only_these(&module, &kernels);
    module.run_passes("globaldce", None)?;
    Ok(builtins::undefined(&module, &card))
}

/// Turns GPU code into code for `machine`, with the symbols that `library` looks for.
fn lower(
    module: &mut Module<'_>,
    vendor: Vendor,
    machine: &TargetMachine,
    subscribers: &[&dyn Subscriber],
    splits: bool,
) -> Result<()> {
    let card = kernels::card(module, vendor);
    if vendor == Vendor::Nvidia {
        ptx::translate(module)?;
    }
    volatile::interpret(module, vendor);
    let mut kernels = kernels::find(module);
    let statics = exports::statics(module);
    ferry_repairs::at_load(module);
    ferry_jit::gpu::note_null_mallocs(module);
    ferry_jit::gpu::waive_unused_services(module);
    let has_meetings = subscribers.iter().any(|it| it.wants_meetings());
    if splits && has_meetings {
        escapes::note(module, &mut kernels);
    }
    let (sites, notes) = subscribers::instrument(module, &card, subscribers, has_meetings)?;
    let mut exports = Exports::default();
    let mut variables = exports.variables(module);
    exports.keep_only_these(module, &kernels);
    module.run_passes("globaldce", None)?;
    // Variadic functions must be gone while the module still has the GPU's `va_list`.
    module.lower_variadics()?;

    let gpu_layout = module.layout();
    module.retarget(machine);
    subscribers::import(module);
    module.complete_line_tables();
    builtins::define(module, &card)?;
    polling::insert(module);
    let shared = shared::relocate(module, &gpu_layout, &mut kernels);
    pointers::widen(module, &gpu_layout);
    retarget::forget_gpu(module, &card);
    module.run_passes("always-inline,globaldce", None)?;

    let entries = entry::add_all(module, &gpu_layout, &mut kernels, &mut exports);
    if splits {
        split::choose(module, &gpu_layout, &mut kernels)?;
    }
    turns::insert(module, &kernels);
    module.run_passes("always-inline", None)?;
    positions::track(module, &mut kernels);
    split::mark_stops(module, &kernels, has_meetings)?;
    let kernels = entry::add_loops(module, &gpu_layout, &kernels, entries);
    emit::spare_registers(module);
    variables.extend(exports.survivors(module, statics));
    let imports = exports.imports(module);
    exports.write(module, &Manifest { card, kernels, variables, imports, shared, sites, notes })
}
