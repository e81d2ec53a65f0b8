//! With `-g`, clang leaves a team's copy of a reduction variable on the stack of the team's main
//! thread. The threads of a `parallel` region are then handed its address, which means nothing to
//! them. Without `-g` it takes that copy from `__kmpc_alloc_shared`, as this repair does.

use ferry_llvm::Module;
use ferry_llvm::ir::{Builder, Instruction, Opcode, Value};

use super::{is_debug_body, regions};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "debug-team-variables",
    front_end: FrontEnd::Clang,
    releases: &[22],
    steps: &[Step::Compile(share_team_variables)],
};

/// The place of the list of variables among the arguments of a teams reduction.
const LIST: usize = 4;

fn share_team_variables(module: &Module<'_>) -> Result<(), Refusal> {
    for reduction in module.calls_of("__kmpc_nvptx_teams_reduce_nowait_v2") {
        let body = reduction.function();
        // In an SPMD kernel each thread needs its own copy.
        if is_debug_body(&body.name()) && regions::is_main_threads(module, body) {
            let variables = listed(module, reduction.arguments()[LIST]);
            variables.into_iter().for_each(|variable| share(module, variable));
        }
    }
    Ok(())
}

/// The stack variables whose addresses are stored in `list`.
fn listed<'m>(module: &'m Module<'m>, list: Value<'m>) -> Vec<Instruction<'m>> {
    let layout = module.layout();
    let slots = list.users().into_iter().filter(|it| it.opcode() == Some(Opcode::GET_ELEMENT_PTR));
    let stores = slots.flat_map(Value::users).filter(|it| it.opcode() == Some(Opcode::STORE));
    let stored =
        stores.filter_map(|store| layout.origin(store.operands()[0]).base.as_instruction());
    stored.filter(|it| it.is(Opcode::ALLOCA) && it.operands()[0].as_integer() == Some(1)).collect()
}

/// Shared memory is a stack, so what is allocated first here is freed last.
pub fn share<'m>(module: &'m Module<'m>, variable: Instruction<'m>) {
    let (function, ty) = (variable.function(), variable.allocated_type().expect("it is an alloca"));
    let entry = Builder::before(module, function.blocks()[0].instructions()[0]);
    let bytes = entry.i64(module.layout().size(ty));
    let shared = entry.call_named("__kmpc_alloc_shared", module.pointer_type(0), &[bytes]);
    for exit in function.instructions().into_iter().filter(|it| it.is(Opcode::RET)) {
        let builder = Builder::before(module, exit);
        builder.call_named("__kmpc_free_shared", module.void_type(), &[shared, bytes]);
    }
    for user in variable.users().into_iter().filter_map(Value::as_instruction) {
        if user.is(Opcode::ADDRSPACE_CAST) {
            user.replace_with(shared);
        } else if user.callee().is_some_and(|it| it.name().starts_with("llvm.lifetime.")) {
            user.erase();
        }
    }
    // On AMDGPU, only debug records still name the address on the stack.
    variable.replace_with(entry.resize(shared, variable.ty()));
}
