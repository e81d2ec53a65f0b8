//! flang hands each loop's body to the runtime, and OpenMPOpt does not look inside. It then tells the
//! runtime that no region is nested, and an inner one would act as if it were the outermost.

use ferry_llvm::Module;
use ferry_llvm::ir::Builder;

use super::kernel::team_functions;
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "hidden-regions",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Compile(announce_regions)],
};

/// Only a region in a kernel's sequential code is sure to be outermost.
fn announce_regions(module: &Module<'_>) -> Result<(), Refusal> {
    let kernels = module.definitions().into_iter().filter(|it| it.is_kernel());
    let sequential = Vec::from_iter(kernels.flat_map(team_functions));
    for region in module.calls_of("__kmpc_parallel_60") {
        if !sequential.contains(&region.function()) {
            let builder = Builder::before(module, region);
            builder.call_named("__ferry_allow_hidden_regions", module.void_type(), &[]);
        }
    }
    Ok(())
}
