//! With `-g`, flang gives some helper functions the source locations of other functions, and gives
//! some calls none. Once those are inlined, LLVM finds the code invalid and the build crashes.

use ferry_llvm::Module;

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

fn put_locations_right(module: &Module<'_>) -> Result<(), Refusal> {
    for function in module.definitions() {
        let instructions = function.instructions();
        let is_described = function.metadata("dbg").is_some();
        let mut nearest = instructions.iter().copied().find(|it| it.has_location());
        for instruction in instructions {
            if !is_described {
                instruction.locate_at(None);
            } else if instruction.has_location() {
                nearest = Some(instruction);
            } else if instruction.callee().is_some() {
                instruction.locate_at(nearest);
            }
        }
    }
    Ok(())
}
