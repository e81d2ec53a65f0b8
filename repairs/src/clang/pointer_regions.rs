//! OpenMPOpt does not follow a call through a pointer, and yet tells the runtime that no region is
//! nested. A region in the called function would then act as if it were the outermost.

use ferry_llvm::Module;
use ferry_llvm::ir::Builder;

use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "pointer-regions",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(announce_regions)],
};

fn announce_regions(module: &Module<'_>) -> Result<(), Refusal> {
    let has_runtime = ["nvptx", "amdgcn"].iter().any(|it| module.triple().starts_with(it));
    for call in module.instructions().into_iter().filter(|_| has_runtime) {
        if call.callee().is_some_and(|it| it.as_function().is_none() && it.as_assembly().is_none())
        {
            let b = Builder::before(module, call);
            b.call_named("__ferry_allow_hidden_regions", module.void_type(), &[]);
        }
    }
    Ok(())
}
