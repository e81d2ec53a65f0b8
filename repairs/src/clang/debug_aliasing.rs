//! With `-g`, clang marks every variable that a region shares as `noalias`. The optimiser then takes
//! it to be this thread's alone, and moves its loads and stores across barriers and locks.

use ferry_llvm::Module;
use ferry_llvm::ir::AttributeIndex;

use super::is_debug_body;
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "debug-aliasing",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(allow_aliases)],
};

/// The body's one caller keeps the attributes that it has without `-g`.
fn allow_aliases(module: &Module<'_>) -> Result<(), Refusal> {
    for body in module.definitions().into_iter().filter(|it| is_debug_body(&it.name())) {
        for index in 0..body.parameters().len() {
            body.remove_attribute(AttributeIndex::Parameter(index), "noalias");
        }
    }
    Ok(())
}
