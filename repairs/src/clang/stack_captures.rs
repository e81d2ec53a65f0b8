//! A `teams loop` that calls a function becomes a generic kernel. clang then leaves the team's copies of
//! scalars and pointers on the main thread's stack, and hands their addresses to any `parallel` region
//! in the loop. The repair moves each such variable to memory that the workers can reach.

use ferry_llvm::Module;
use ferry_llvm::ir::{Instruction, Opcode};

use super::debug_team_variables::share;
use super::regions::{self, CAPTURES, PARALLEL, is_call_of};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "loop-captures",
    front_end: FrontEnd::Clang,
    releases: &[22],
    steps: &[Step::Compile(share_captures)],
};

fn share_captures(module: &Module<'_>) -> Result<(), Refusal> {
    let layout = module.layout();
    for region in module.calls_of(PARALLEL) {
        if !regions::is_main_threads(module, region.function()) {
            continue;
        }
        for store in regions::stores(&layout, region.arguments()[CAPTURES]) {
            let variable = regions::variable(&layout, store.operands()[0]).as_instruction();
            variable.filter(|&it| is_on_teams_stack(it)).inspect(|&it| share(module, it));
        }
    }
    Ok(())
}

/// The function that starts the device runtime is no part of `teams`, and workers run it too.
fn is_on_teams_stack(variable: Instruction<'_>) -> bool {
    let starts_runtime = |it| is_call_of(it, "__kmpc_target_init");
    variable.is(Opcode::ALLOCA)
        && variable.operands()[0].as_integer() == Some(1)
        && !variable.function().instructions().into_iter().any(starts_runtime)
}
