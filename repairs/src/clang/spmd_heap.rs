//! clang has every thread of an SPMD kernel take its copy of a team's variable, such as that of a
//! `lastprivate` clause, from `__kmpc_alloc_shared`. That is one `malloc` for each thread of the grid.
//! The region runs on that same thread, so its stack will do.

use ferry_llvm::Module;
use ferry_llvm::ir::{Builder, Instruction, Layout, Opcode, Value};

use super::regions::{self, is_call_of};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "spmd-heap",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(move_to_stack)],
};

/// What `__kmpc_alloc_shared` promises.
const ALIGNMENT: u64 = 16;

fn move_to_stack(module: &Module<'_>) -> Result<(), Refusal> {
    for allocation in module.calls_of("__kmpc_alloc_shared") {
        let function = allocation.function();
        let Some(bytes) = allocation.arguments()[0].as_integer() else { continue };
        if !regions::is_spmd_prologue(module, function) {
            continue;
        }
        let users = allocation.users().into_iter().filter_map(Value::as_instruction);
        users.filter(|&it| is_call_of(it, "__kmpc_free_shared")).for_each(|it| it.erase());

        let entry = Builder::before(module, function.blocks()[0].instructions()[0]);
        let variable = entry.alloca(module.integer_type(8).array(bytes));
        variable.set_alignment(ALIGNMENT);
        let b = Builder::before(module, allocation);
        allocation.replace_with(b.resize(variable.value(), allocation.ty()));
    }
    // Otherwise the device runtime knows of `lastprivate` only by such an allocation.
    let layout = module.layout();
    for distribution in module.definitions().into_iter().filter_map(regions::distribution) {
        if regions::is_spmd_prologue(module, distribution.function())
            && regions::last_code(distribution).into_iter().any(|it| has_effect(&layout, it))
        {
            let b = Builder::before(module, distribution);
            b.call_named("__ferry_note_lastprivate", module.void_type(), &[]);
        }
    }
    Ok(())
}

/// After `simd`, clang also sets a counter that the loop has declared, and that nothing can read.
fn has_effect(layout: &Layout, instruction: Instruction<'_>) -> bool {
    if !instruction.is(Opcode::STORE) {
        return instruction.callee().is_some() || instruction.is_atomic();
    }
    let target = layout.origin(instruction.operands()[1]).base;
    target.opcode() != Some(Opcode::ALLOCA) || may_be_read(target)
}

fn may_be_read(local: Value<'_>) -> bool {
    local.users().into_iter().filter_map(Value::as_instruction).any(|user| match user.opcode() {
        Some(Opcode::STORE) => user.operands()[0] == local,
        Some(Opcode::ADDRSPACE_CAST) => may_be_read(user.value()),
        _ => !user.callee().is_some_and(|it| it.name().starts_with("llvm.lifetime.")),
    })
}
