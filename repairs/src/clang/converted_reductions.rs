//! LLVM 23's optimiser turns a generic kernel with a teams reduction into an SPMD one. It then puts barriers
//! in the branch that only one thread takes, to store the result, and some results are wrong.

use ferry_llvm::Module;
use ferry_llvm::ir::Builder;

use super::regions;
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "converted-reductions",
    front_end: FrontEnd::Clang,
    releases: &[23],
    steps: &[Step::Compile(keep_generic)],
};

/// It does nothing, and the optimiser converts no kernel that calls it.
const OBSTACLE: &str = "__kmpc_omp_taskyield";

fn keep_generic(module: &Module<'_>) -> Result<(), Refusal> {
    let int = module.integer_type(32);
    for call in module.instructions().into_iter().filter(|&it| regions::teams_list(it).is_some()) {
        if !regions::is_spmd_prologue(module, call.function()) {
            let arguments = [call.arguments()[0], int.zero(), int.zero()];
            Builder::before(module, call).call_named(OBSTACLE, int, &arguments);
        }
    }
    Ok(())
}
