//! Adds to rustc's IR what Rust has no way to say.
//!
//! | In the source | Becomes |
//! |---|---|
//! | a static in section `ferry.shared` | a variable in shared memory |
//! | a static in `ferry.host` or `ferry.host.constant` | one that the host can find and write |
//! | a function in section `ferry.kernel` | a kernel |
//! | any other exported function | weak and hidden; always inlined |
//! | a `#[cold]` function | `noinline` instead |
//! | any function or indirect call | `convergent`, and for no GPU model in particular |
//! | an access, fence or barrier that is the runtime's own | annotated as such, for tools |

use anyhow::{Context as _, Result};
use ferry_abi::extension::marks::{PLAIN_ANNOTATION, RUNTIME_ANNOTATION};
use ferry_llvm::Module;
use ferry_llvm::ir::{
    AttributeIndex, Function, Instruction, Linkage, Opcode, Symbol, Variable, Visibility,
};

use super::Gpu;

const SHARED_SPACE: u32 = 3;
const CONSTANT_SPACE: u32 = 4;

/// Makes rustc's part of the device runtime whole, with the IR that is written `by_hand`.
pub fn library(module: &mut Module<'_>, gpu: Gpu, by_hand: &str) -> Result<()> {
    amend(module, gpu)?;
    // These would clash with the program's own, or tie the output to this checkout.
    for name in ["llvm.module.flags", "llvm.ident"] {
        module.retain_named_metadata(name, |_| false);
    }
    module.set_source_name(super::PACKAGE);
    // The layout decides any alignment that the text leaves out.
    module.link_text(&format!("target datalayout = {:?}\n{by_hand}", module.layout_text()))?;
    let own = module.definitions().into_iter().filter(|it| works_for_itself(&it.name()));
    let kinds = [Opcode::LOAD, Opcode::STORE, Opcode::ATOMIC_RMW, Opcode::CMPXCHG, Opcode::FENCE];
    for instruction in own.flat_map(Function::instructions) {
        let is_intrinsic = instruction.callee().is_some_and(|it| it.name().starts_with("llvm."));
        if is_intrinsic || kinds.into_iter().any(|it| instruction.is(it)) {
            instruction.annotate(RUNTIME_ANNOTATION);
        }
    }
    Ok(())
}

/// The rest of the runtime is a library, which works on the program's data as the program's code would.
fn works_for_itself(function: &str) -> bool {
    let is_named = |stems: &[&str]| stems.iter().any(|it| function.starts_with(it));
    let has = |stems: &[&str]| stems.iter().any(|it| function.contains(it));
    let is_library = is_named(&["_Fortran", "mem", "str", "bcmp", "__cxa_guard"])
        || has(&["flush", "fence_", "fortran", "string", "Guard"]) && !is_named(&["__ferry_fence"]);
    !is_library || has(&["_FortranAio", "output"])
}

/// Amends the module of a kernel crate with these debug bits, and returns the names of its kernels.
pub fn kernels(module: &Module<'_>, gpu: Gpu, debug: u32) -> Result<Vec<String>> {
    // Safe code can read a team's array before writing it, and must get some number.
    amend(module, gpu)?.into_iter().for_each(Variable::set_externally_initialised);
    for function in module.functions().into_iter().filter(|it| is_get_or_set(&it.name())) {
        let accesses = function.instructions().into_iter().filter(|it| it.is_atomic());
        accesses.for_each(|it| it.annotate(PLAIN_ANNOTATION));
    }
    let bits = module.integer_type(32).integer(debug.into());
    let debug = module.add_variable_in(gpu.global_space, "__omp_rtl_debug_kind", bits);
    debug.set_constant(true);
    debug.set_linkage(Linkage::External, Visibility::Hidden);
    Ok(module.functions().into_iter().filter(|it| it.is_kernel()).map(|it| it.name()).collect())
}

/// Whether it is the mangled name of `Output::get` or `Output::set`.
fn is_get_or_set(symbol: &str) -> bool {
    symbol.starts_with("_RNvM")
        && symbol.contains("12ferry_device6output")
        && ["E3get", "E3set"].iter().any(|it| symbol.contains(it))
}

/// Returns the variables in shared memory.
fn amend<'m>(module: &'m Module<'_>, gpu: Gpu) -> Result<Vec<Variable<'m>>> {
    module.forget_processor();
    module.functions().into_iter().for_each(|it| amend_function(it, gpu));
    module.instructions().into_iter().for_each(amend_instruction);

    let (mut shared, mut for_host) = (Vec::new(), Vec::new());
    for variable in module.variables() {
        let move_to = |space| relocate(module, variable, space);
        match variable.section().as_str() {
            "ferry.shared" => shared.push(move_to(SHARED_SPACE)?),
            "ferry.host" => for_host.push(move_to(gpu.global_space)?),
            "ferry.host.constant" => for_host.push(move_to(CONSTANT_SPACE)?),
            _ if variable.is_declaration() || variable.is_private() || is_llvm(*variable) => {}
            _ => hide(*variable),
        }
    }
    shared.iter().for_each(|it| it.make_local());
    for variable in &for_host {
        variable.set_linkage(Linkage::Weak, Visibility::Protected);
        variable.set_externally_initialised();
    }
    let pointers = Vec::from_iter(for_host.iter().map(|it| it.address_as(module.pointer_type(0))));
    module.add_kept_list(gpu.global_space, "llvm.used", &pointers);
    Ok(shared)
}

/// Replaces `old` with a variable in the address space `space`, and in no section.
fn relocate<'m>(module: &'m Module<'_>, old: Variable<'m>, space: u32) -> Result<Variable<'m>> {
    let name = old.name();
    let value =
        old.initialiser().with_context(|| format!("`{name}` has a section but no value"))?;
    let new = module.add_variable_in(space, "", value);
    new.set_alignment(old.alignment());
    old.replace_uses_with(new.address_as(old.ty()));
    old.erase();
    new.set_name(&name);
    Ok(new)
}

fn amend_function(function: Function<'_>, gpu: Gpu) {
    let has = |attribute| function.has_attribute(AttributeIndex::Function, attribute);
    let add = |attribute| function.add_attribute(AttributeIndex::Function, attribute, 0);
    let is_cold = (has("cold") || has("noinline")) && !function.name().ends_with("cold_path");
    for (place, attribute) in unwanted_attributes(function.parameters().len()) {
        function.remove_attribute(place, attribute);
    }
    if !is_llvm(*function) {
        add("convergent");
    }
    if function.section() == "ferry.kernel" {
        function.set_section("");
        function.set_linkage(Linkage::External, Visibility::Protected);
        function.set_convention(gpu.kernel_convention);
    } else if !function.is_declaration() {
        hide(*function);
        if is_cold {
            add("noinline");
        } else if !function.is_local() {
            add("alwaysinline");
        }
    }
}

fn amend_instruction(instruction: Instruction<'_>) {
    instruction.remove_metadata("noundef");
    let Some(callee) = instruction.callee() else { return };
    for (place, attribute) in unwanted_attributes(instruction.arguments().len()) {
        instruction.remove_attribute(place, attribute);
    }
    if callee.as_function().is_none() {
        instruction.add_attribute(AttributeIndex::Function, "convergent");
    }
}

/// What a function or call loses. C programs may pass and capture values that they never set.
fn unwanted_attributes(parameters: usize) -> impl Iterator<Item = (AttributeIndex, &'static str)> {
    let values = (0..parameters).map(AttributeIndex::Parameter).chain([AttributeIndex::Result]);
    values.map(|place| (place, "noundef")).chain([(AttributeIndex::Function, "cold")])
}

/// Lets the link delete a symbol that nothing uses. Rust's mangled names are of no use outside.
fn hide(symbol: Symbol<'_>) {
    if symbol.name().starts_with("_R") {
        symbol.set_linkage(Linkage::Internal, Visibility::Default);
    } else {
        symbol.set_linkage(Linkage::Weak, Visibility::Hidden);
    }
}

fn is_llvm(symbol: Symbol<'_>) -> bool {
    symbol.name().starts_with("llvm.")
}
