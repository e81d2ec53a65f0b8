//! clang says that no iteration of a `simd` loop depends on another, though all update one private copy
//! of a reduction's array. In a vectorised loop, updates of the same element are then lost.
//!
//! The repair withdraws that claim for a thread's own variables. Scalars soon leave memory, so a loop
//! with only those is vectorised as before.

use ferry_llvm::Module;
use ferry_llvm::ir::{Opcode, TypeKind, Value};

use super::regions::{self, is_call_of};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "simd-arrays",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(distrust_own_variables)],
};

const CLAIM: &str = "llvm.access.group";

fn distrust_own_variables(module: &Module<'_>) -> Result<(), Refusal> {
    let layout = module.layout();
    let is_own = |address: Value<'_>| {
        let variable = regions::variable(&layout, address).as_instruction();
        variable.is_some_and(|it| it.is(Opcode::ALLOCA) || is_call_of(it, "__kmpc_alloc_shared"))
    };
    for access in module.instructions().into_iter().filter(|it| it.has_metadata(CLAIM)) {
        let is_address = |it: &Value<'_>| matches!(it.ty().kind(), TypeKind::Pointer(_));
        if access.operands().into_iter().filter(is_address).any(is_own) {
            access.remove_metadata(CLAIM);
        }
    }
    Ok(())
}
