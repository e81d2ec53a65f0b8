//! The variables that a parallel region shares must be in memory that the workers can reach. clang leaves
//! them on the main thread's stack in a task, and in a `teams loop` that has become a generic kernel.

use ferry_llvm::Module;
use ferry_llvm::ir::{Function, Instruction, Opcode};

use super::debug_team_variables::share;
use super::regions::{self, CAPTURES, PARALLEL, is_call_of};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "stack-captures",
    front_end: FrontEnd::Clang,
    releases: &[22],
    steps: &[Step::Compile(share_captures)],
};

fn share_captures(module: &Module<'_>) -> Result<(), Refusal> {
    let layout = module.layout();
    for region in module.calls_of(PARALLEL) {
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
