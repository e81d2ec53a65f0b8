//! Moves shared variables into one block for each team.
//!
//! A pointer to shared memory becomes an ordinary address within that block. Where AMDGPU code
//! keeps such a pointer in a table, the table holds the offset, which `pointers` widens.

use std::collections::HashMap;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Builder, Function, Instruction, Layout, TypeKind, Value, Variable};

use super::call_graph::CallGraph;
use super::emit::{self, register};
use super::kernels::KernelFacts;
use crate::manifest::{SharedLayout, SharedVariable};

pub const ADDRESS_SPACE: u32 = 3;

/// Left free around each variable, so that an access just past one never lands in another, and
/// none is at offset zero, which LLVM would fold to null.
const GAP_BYTES: u64 = 64;

pub fn is_shared(pointer: Value<'_>) -> bool {
    pointer.ty().kind() == TypeKind::Pointer(ADDRESS_SPACE)
}

pub fn relocate(module: &Module<'_>, layout: &Layout, kernels: &mut [KernelFacts]) -> SharedLayout {
    let variables: Vec<_> =
        module.variables().into_iter().filter(|it| is_shared(it.value())).collect();
    let (block, offsets) = lay_out(&variables, layout);
    let mut users: HashMap<Function<'_>, Vec<Instruction<'_>>> = HashMap::new();
    let graph = CallGraph::of(module, kernels);
    let reached: Vec<_> =
        kernels.iter().map(|it| graph.reached_from(it.function(module))).collect();
    for &variable in &variables {
        let instructions = variable.value().instructions_using();
        for (kernel, reached) in kernels.iter_mut().zip(&reached) {
            if instructions.iter().any(|it| reached.contains(&it.function())) {
                let start = kernel.shared_bytes.next_multiple_of(alignment(variable, layout));
                kernel.shared_bytes = start + size(variable, layout);
            }
        }
        instructions.into_iter().for_each(|it| users.entry(it.function()).or_default().push(it));
    }
    for (function, instructions) in users {
        let b = Builder::before(module, function.blocks()[0].instructions()[0]);
        b.locate_at(None);
        let base = b.resize(
            emit::read_pointer(&b, register!(shared.start)),
            module.pointer_type(ADDRESS_SPACE),
        );
        b.replace_variables(&instructions, |it| Some(b.offset(base, b.i64(*offsets.get(&it)?))));
    }
    for variable in variables {
        let offset = module.integer_type(64).integer(offsets[&variable]);
        variable.replace_uses_with(variable.ty().pointer(offset));
        variable.erase();
    }
    block
}

/// Dynamic shared memory is declared, or has no size.
fn size(variable: Variable<'_>, layout: &Layout) -> u64 {
    if variable.is_declaration() { 0 } else { layout.size(variable.content_type()) }
}

fn alignment(variable: Variable<'_>, layout: &Layout) -> u64 {
    match variable.alignment() {
        0 => layout.alignment(variable.content_type()),
        stated => stated,
    }
}

fn lay_out<'m>(
    variables: &[Variable<'m>],
    layout: &Layout,
) -> (SharedLayout, HashMap<Variable<'m>, u64>) {
    let (dynamic, fixed): (Vec<_>, Vec<_>) =
        variables.iter().partition(|it| size(**it, layout) == 0);
    let (mut block, mut offsets, mut end) = (SharedLayout::default(), HashMap::new(), 0);
    for variable in fixed {
        let offset = (end + GAP_BYTES).next_multiple_of(alignment(variable, layout).max(16));
        let bytes = size(variable, layout);
        block.variables.push(SharedVariable { name: variable.name(), offset, bytes });
        offsets.insert(variable, offset);
        end = offset + bytes;
    }
    let aligned = dynamic.iter().map(|&it| alignment(it, layout)).fold(GAP_BYTES, u64::max);
    block.dynamic_offset = (end + GAP_BYTES).next_multiple_of(aligned);
    offsets.extend(dynamic.into_iter().map(|variable| (variable, block.dynamic_offset)));
    (block, offsets)
}
