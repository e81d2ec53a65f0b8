//! OpenMPOpt knows that a plain task may have a parallel region in it, but not that a task with
//! `depend` or a `taskloop` may. It then dismisses the workers, or has them call the wrong region.
//!
//! The repair starts a plain task before each such one. It is null, so the device runtime ignores it.

use ferry_llvm::Module;
use ferry_llvm::ir::Builder;

use super::regions::call_runtime;
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "task-regions",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(announce_regions)],
};

fn announce_regions(module: &Module<'_>) -> Result<(), Refusal> {
    if module.triple().starts_with("x86_64") {
        return Ok(());
    }
    for name in ["__kmpc_omp_task_with_deps", "__kmpc_taskloop", "__kmpc_taskloop_5"] {
        for task in module.calls_of(name) {
            let mut arguments = task.arguments()[..3].to_vec();
            arguments[2] = arguments[2].ty().zero();
            let b = Builder::before(module, task);
            call_runtime(&b, "__kmpc_omp_task", module.integer_type(32), &arguments);
        }
    }
    Ok(())
}
