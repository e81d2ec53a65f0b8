//! Optimises the kernels of a large image a few at a time.
//!
//! OpenMPOpt takes time with the square of the kernels that share the device runtime. So each partition
//! gets its own copy of the functions and shared variables that its kernels use, and the results are linked
//! again. Any other variable stays one, as a weak symbol. A kernel that could call into another's copy,
//! through a pointer, stays with all that the image exports.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::{fs, panic, thread};

use anyhow::{Context as _, Result, ensure};
use ferry_builder::files;
use ferry_jit::llvm::ir::{Function, Linkage, TypeKind, Value, Variable, Visibility};
use ferry_jit::llvm::{Context, Module};
use memchr::memmem;

use super::ToolFailed;
use super::job::Job;
use crate::compile::pipeline::PASSES;

/// With fewer, starting the linker again costs more than it saves.
const KERNELS_PER_PARTITION: usize = 32;

const SHARED_MEMORY: TypeKind = TypeKind::Pointer(3);
/// Starts the names of the device runtime's variables that must last until OpenMPOpt has run.
const HIDER: &str = "__ferry_address_of";
/// Ends the names of the variables that belong to one kernel.
const ENVIRONMENTS: [&str; 2] = ["_kernel_environment", "_dynamic_environment"];

/// Runs `linker`, which stops at bitcode, and returns that.
pub fn link(linker: &Job, scratch: &Path) -> Result<Vec<u8>> {
    let output = Path::new(linker.value("-o")?);
    let run = |job: &Job| {
        job.run(scratch)?;
        fs::read(output).context("the device link left no bitcode")
    };
    let text = |word: &OsString| word.to_string_lossy().into_owned();
    let is_input = |word: &OsString| {
        [".o", ".a", ".bc"].iter().any(|it| text(word).ends_with(it))
            && Path::new(word).is_file()
            && word != output
    };
    let inputs = linker.arguments.iter().filter(|it| is_input(it));
    let is_large = is_large(inputs.flat_map(fs::read));
    let is_ours = |word: &OsString| text(word).starts_with(&format!("{PASSES}openmp-opt"));
    let passes = linker.arguments.iter().position(is_ours);
    let Some(passes) = passes.filter(|_| is_large) else {
        return run(linker);
    };

    let (mut only_link, mut only_optimise) = (linker.clone(), linker.clone());
    only_link.arguments[passes] = format!("{PASSES}no-op-module").into();
    only_optimise.arguments.retain(|it| !is_input(it) && !text(it).starts_with("-l"));
    let optimise = |bitcode: Vec<u8>| {
        let (folder, mut job) = (tempfile::tempdir_in(scratch)?, only_optimise.clone());
        let [input, output] = ["in.bc", "out.bc"].map(|it| folder.path().join(it));
        files::write(&input, bitcode)?;
        job.replace_value("-o", &output)?;
        job.arguments.push(input.into());
        // `Job::run` passes signals on, which only one thread can do.
        let status = job.command(folder.path())?.status()?;
        ensure!(status.success(), ToolFailed(status));
        fs::read(output).context("the device link left no bitcode")
    };
    optimise_each(&run(&only_link)?, &optimise)
}

/// Whether a link of `inputs` has enough kernels.
pub fn is_large(inputs: impl IntoIterator<Item: AsRef<[u8]>>) -> bool {
    let count = |input: &[u8]| memmem::find_iter(input, ENVIRONMENTS[0]).count();
    inputs.into_iter().map(|it| count(it.as_ref())).sum::<usize>() > 2 * KERNELS_PER_PARTITION
}

/// Has `optimise` work on each partition of the `linked` bitcode, on all cores, and joins the results.
pub fn optimise_each(
    linked: &[u8],
    optimise: &(dyn Fn(Vec<u8>) -> Result<Vec<u8>> + Sync),
) -> Result<Vec<u8>> {
    let context = Context::new()?;
    let mut rest = context.parse(linked, "the linked kernels")?;
    let (shared, movable) = (share_variables(&rest), movable_kernels(&rest));
    let whole = rest.to_bitcode();
    erase_kernels(&mut rest, &|name| movable.binary_search(name).is_ok())?;
    let mut partitions = vec![rest.to_bitcode()];
    let mut pending = Vec::from_iter((!movable.is_empty()).then_some((whole, &movable[..])));
    // Halving keeps the copying near linear.
    while let Some((bitcode, kernels)) = pending.pop() {
        let bitcode = extract(&bitcode, kernels)?;
        if kernels.len() <= KERNELS_PER_PARTITION {
            partitions.push(bitcode);
        } else {
            let (first, second) = kernels.split_at(kernels.len() / 2);
            pending.extend([(bitcode.clone(), second), (bitcode, first)]);
        }
    }
    let share = partitions.len().div_ceil(thread::available_parallelism().map_or(1, usize::from));
    let optimised = thread::scope(|scope| {
        let work =
            |some: &[Vec<u8>]| some.iter().cloned().map(optimise).collect::<Result<Vec<_>>>();
        let workers =
            Vec::from_iter(partitions.chunks(share).map(|it| scope.spawn(move || work(it))));
        let ends =
            workers.into_iter().map(|it| it.join().unwrap_or_else(|it| panic::resume_unwind(it)));
        ends.collect::<Result<Vec<_>>>()
    })?;
    let mut modules =
        optimised.iter().flatten().map(|it| context.parse(it, "a partition of the kernels"));
    let mut image = modules.next().context("there is no partition")??;
    modules.try_for_each(|it| image.link(it?))?;
    shared.iter().filter_map(|it| image.variable(it)).for_each(|it| it.make_local());
    image.run_passes("globaldce", None)?;
    Ok(image.to_bitcode())
}

/// Lets copies of a variable become one again, and returns the names of those that were local.
fn share_variables(module: &Module<'_>) -> Vec<String> {
    let (mut local, layout) = (Vec::new(), module.layout());
    for (variable, number) in module.variables().into_iter().zip(0..) {
        // A flag of the device runtime matters only to the team that sets it, and is folded where none does.
        let is_flag = variable.name().contains("ferry_device_rtl")
            && layout.size(variable.content_type()) == 1;
        let may_be_copied = is_flag
            || variable.ty().kind() == SHARED_MEMORY
            || variable.is_read_only() && variable.has_unnamed_address();
        if variable.name().starts_with(HIDER) {
            variable.set_linkage(Linkage::Weak, Visibility::Hidden);
            continue;
        }
        if variable.is_declaration()
            || variable.name().starts_with("llvm.")
            || variable.is_local() && may_be_copied
        {
            continue;
        }
        if variable.name().is_empty() {
            variable.set_name(&format!("unnamed.{number}"));
        }
        local.extend(variable.is_local().then(|| variable.name()));
        share(variable);
    }
    // OpenMPOpt adds calls of some that nothing uses yet.
    for function in module.definitions().into_iter().filter(|it| it.is_local() && is_runtimes(*it))
    {
        function.set_linkage(Linkage::WeakAndAlike, Visibility::Hidden);
    }
    local
}

/// These call only the functions that they are given, and keep none beyond the kernel.
fn is_runtimes(function: Function<'_>) -> bool {
    function.name().starts_with("__kmpc_")
}

/// The sorted names of the kernels that call through no pointer, and hand none to anything but the runtime.
fn movable_kernels(module: &Module<'_>) -> Vec<String> {
    let is_movable = |kernel: &Function<'_>| {
        let (mut seen, mut pending) = (HashSet::<Value<'_>>::new(), vec![kernel.value()]);
        while let Some(value) = pending.pop() {
            let mut data = Vec::new();
            match value.as_function() {
                _ if !seen.insert(value) => {}
                Some(function) if is_runtimes(function) => {}
                Some(function) => {
                    for instruction in function.instructions() {
                        let callee = instruction.callee().filter(|it| it.as_assembly().is_none());
                        match callee.map(Value::as_function) {
                            Some(None) => return false,
                            Some(Some(callee)) if is_runtimes(callee) => {
                                pending.extend(instruction.arguments())
                            }
                            Some(Some(callee)) => {
                                pending.push(callee.value());
                                data.extend(instruction.arguments());
                            }
                            None => data.extend(instruction.operands()),
                        }
                    }
                }
                None if value.is_compound_constant() => data = value.operands(),
                None => data.extend(value.as_variable().and_then(Variable::initialiser)),
            }
            if data.iter().any(|it| it.as_function().is_some()) {
                return false;
            }
            pending.extend(data.into_iter().filter(|it| it.as_instruction().is_none()));
        }
        true
    };
    let kernels = module.definitions().into_iter().filter(|it| it.is_kernel() && !it.is_used());
    let mut names = Vec::from_iter(kernels.filter(is_movable).map(|it| it.name()));
    names.sort_unstable();
    names
}

fn erase_kernels(module: &mut Module<'_>, is_unwanted: &dyn Fn(&String) -> bool) -> Result<()> {
    for kernel in
        module.definitions().into_iter().filter(|it| it.is_kernel() && is_unwanted(&it.name()))
    {
        let environments =
            ENVIRONMENTS.iter().filter_map(|it| module.variable(&(kernel.name() + it)));
        environments.for_each(|it| it.make_local());
        kernel.make_local();
    }
    Ok(module.run_passes("globaldce", None)?)
}

/// The bitcode of `kernels`, which are sorted, and of only what they use.
fn extract(bitcode: &[u8], kernels: &[String]) -> Result<Vec<u8>> {
    let context = Context::new()?;
    let mut module = context.parse(bitcode, "the linked kernels")?;
    module.retain_named_metadata("omp_offload.info", |_| false);
    module
        .variables()
        .into_iter()
        .filter(|it| it.name().starts_with("llvm."))
        .for_each(Variable::erase);
    module.aliases().into_iter().for_each(|it| it.make_local());
    let is_helper = |it: &Function<'_>| !it.is_kernel() && !is_runtimes(*it);
    module.definitions().into_iter().filter(is_helper).for_each(|it| it.make_local());
    // Variables are local for as long as it takes to drop the unused ones.
    let exported = module
        .variables()
        .into_iter()
        .filter(|it| !it.is_local() && !it.is_declaration() && !it.is_hidden());
    let exported = Vec::from_iter(exported.inspect(|it| it.make_local()).map(|it| it.name()));
    erase_kernels(&mut module, &|name| kernels.binary_search(name).is_err())?;
    exported.iter().filter_map(|it| module.variable(it)).for_each(share);
    Ok(module.to_bitcode())
}

fn share(variable: Variable<'_>) {
    let linkage = if variable.is_read_only() { Linkage::WeakAndAlike } else { Linkage::Weak };
    variable.set_linkage(linkage, Visibility::Protected);
}
