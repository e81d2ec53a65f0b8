//! Amends one source's device code, as clang's front end has left it.

use std::collections::HashSet;

use anyhow::Result;
use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Builder, Linkage, Opcode, Value, Variable, Visibility};
use ferry_runtime::abi::kernel_language::{COOPERATIVE_SYMBOL, PARAMETERS_SUFFIX};

use super::managed;

const GLOBAL_MEMORY: u32 = 1;
const GRID_WORKSPACE: &str = "__ferry_grid_workspace";

pub fn amend(module: &mut Module<'_>) -> Result<()> {
    ferry_repairs::in_kernels(module);
    managed::reach_through_pointers(module, Linkage::Weak);
    describe_parameters(module);
    define_coordinates(module);
    leave_to_device_runtime(module);
    supply_grid_workspace(module)
}

/// The kernels and variables that the host can ask for.
pub fn visible_names(module: &Module<'_>) -> HashSet<String> {
    let kernels = module.functions().into_iter().filter(|it| it.is_kernel()).map(|it| *it);
    let symbols = kernels.chain(module.variables().into_iter().map(|it| *it));
    symbols.filter(|it| !it.is_local() && !it.is_declaration()).map(|it| it.name()).collect()
}

/// A launch passes the address of each argument, and not its size.
fn describe_parameters(module: &Module<'_>) {
    let layout = module.layout();
    for kernel in module.functions().into_iter().filter(|it| it.is_kernel()) {
        let line = |(place, parameter): (std::ops::Range<u64>, Value<'_>)| {
            // AMDGPU's convention adds `.coerce` to some names.
            let name = parameter.name();
            let name =
                name.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
            format!("{} {} {name}\n", place.start, place.end - place.start)
        };
        let text = String::from_iter(
            layout.parameters(kernel).into_iter().zip(kernel.parameters()).map(line),
        );
        let name = kernel.name() + PARAMETERS_SUFFIX;
        let variable =
            module.add_variable_in(GLOBAL_MEMORY, &name, module.c_string(text.as_bytes()));
        variable.set_linkage(Linkage::Weak, Visibility::Protected);
        variable.set_constant(true);
    }
}

/// Nothing defines these empty structures, but unoptimised code takes their addresses.
fn define_coordinates(module: &Module<'_>) {
    let names = ["threadIdx", "blockIdx", "blockDim", "gridDim"];
    let is_one = |it: &Variable<'_>| it.is_declaration() && names.contains(&&*it.name());
    for variable in module.variables().into_iter().filter(is_one) {
        variable.set_initialiser(variable.content_type().zero());
        variable.make_local();
    }
}

/// HIP's headers define these with services of ROCm's runtime.
fn leave_to_device_runtime(module: &Module<'_>) {
    for name in ["malloc", "free", "__assert_fail"] {
        if let Some(own) = module.function(name).filter(|it| !it.is_declaration()) {
            own.set_name("");
            own.replace_uses_with(module.add_function(name, own.content_type()).value());
            own.erase();
        }
    }
}

/// A grid's barrier needs memory. CUDA's headers read its address from two registers that only NVIDIA's own
/// cooperative launch sets.
fn supply_grid_workspace(module: &mut Module<'_>) -> Result<()> {
    for call in module.instructions() {
        let text = call.callee().and_then(Value::as_assembly).unwrap_or_default();
        let shift =
            [("%envreg1;", 32), ("%envreg2;", 0)].into_iter().find(|it| text.ends_with(it.0));
        if let Some((_, shift)) = shift {
            let b = Builder::before(module, call);
            let workspace = b.call_named(GRID_WORKSPACE, module.pointer_type(0), &[]);
            let address = b.cast(Opcode::PTR_TO_INT, workspace, module.integer_type(64));
            call.replace_with(b.resize(b.with_constant(Opcode::LSHR, address, shift), call.ty()));
        }
    }
    if module.function(GRID_WORKSPACE).is_none() {
        return Ok(());
    }
    let flag = COOPERATIVE_SYMBOL.to_string_lossy();
    Ok(module.link_text(&format!(
        "@{flag} = weak protected addrspace(1) externally_initialized global i32 0
         @__ferry_grid = weak protected addrspace(1) global [2 x i32] zeroinitializer, align 8
         define weak_odr ptr @{GRID_WORKSPACE}() alwaysinline nounwind {{
           %flag = load i32, ptr addrspace(1) @{flag}
           %is_on = icmp ne i32 %flag, 0
           %workspace = select i1 %is_on, ptr addrspacecast (ptr addrspace(1) @__ferry_grid to ptr), ptr null
           ret ptr %workspace
         }}"
    ))?)
}
