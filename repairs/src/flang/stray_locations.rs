//! With `-g`, flang gives some helper functions the source locations of other functions, and gives
//! some calls none. Once those are inlined, LLVM finds the code invalid and the build crashes.

use ferry_llvm::Module;
use ferry_llvm::ir::Function;

use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "stray-locations",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Compile(put_locations_right)],
};

/// clang 21 does the same to the helpers of a reduction.
pub const HELPER_LOCATIONS: Repair =
    Repair { name: "helper-locations", front_end: FrontEnd::Clang, releases: &[21], ..REPAIR };

/// LLVM 23's optimiser drops the location of a call in a task.
pub const CALL_LOCATIONS: Repair = Repair {
    name: "call-locations",
    front_end: FrontEnd::Clang,
    releases: &[23],
    steps: &[Step::Load(locate_calls)],
};

fn put_locations_right(module: &Module<'_>) -> Result<(), Refusal> {
    let undescribed = module.definitions().into_iter().filter(|it| it.metadata("dbg").is_none());
    undescribed.flat_map(Function::instructions).for_each(|it| it.locate_at(None));
    locate_calls(module);
    Ok(())
}

fn locate_calls(module: &Module<'_>) {
    for function in module.definitions().into_iter().filter(|it| it.metadata("dbg").is_some()) {
        let instructions = function.instructions();
        let mut nearest = instructions.iter().copied().find(|it| it.has_location());
        for instruction in instructions {
            if instruction.has_location() {
                nearest = Some(instruction);
            } else if instruction.callee().is_some() {
                instruction.locate_at(nearest);
            }
        }
    }
}
