//! The variables that a parallel region shares must be in memory that the workers can reach. clang leaves
//! them on the main thread's stack in a task, and in a `teams loop` that has become a generic kernel.
//! With `-g` it does the same to a team's copy of a reduction variable.
//!
//! The repair takes each such variable from `__kmpc_alloc_shared`, as clang does elsewhere.

use ferry_llvm::Module;
use ferry_llvm::ir::{Builder, Function, Instruction, Opcode, Value};

use super::regions::{self, CAPTURES, is_call_of};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "stack-captures",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(share_captures)],
};

fn share_captures(module: &Module<'_>) -> Result<(), Refusal> {
    let layout = module.layout();
    for region in regions::parallel_calls(module) {
        if !regions::is_main_threads(module, region.function()) && !is_task(region.function()) {
            continue;
        }
        for store in regions::stores(&layout, region.arguments()[CAPTURES]) {
            let variable = regions::variable(&layout, store.operands()[0]).as_instruction();
            variable.filter(|&it| is_on_stack(it)).inspect(|&it| share(module, it));
        }
    }
    Ok(())
}

fn is_task(function: Function<'_>) -> bool {
    regions::callers(function).any(|it| it.name().contains("omp_task_entry"))
}

/// The function that starts the device runtime is left alone, as workers run it too.
fn is_on_stack(variable: Instruction<'_>) -> bool {
    let starts_runtime = |it| is_call_of(it, "__kmpc_target_init");
    variable.is(Opcode::ALLOCA)
        && variable.operands()[0].as_integer() == Some(1)
        && !variable.function().instructions().into_iter().any(starts_runtime)
}

/// Shared memory is a stack, so what is allocated first here is freed last.
fn share<'m>(module: &'m Module<'m>, variable: Instruction<'m>) {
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
