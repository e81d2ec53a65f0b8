//! When flang makes a kernel of `do concurrent`, it passes every scalar by value. The result of
//! `reduce` is then lost, and so is a value that one iteration assigns.

use super::fir::{Clause, Id, Module};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "concurrent-results",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(map_results)],
};

fn map_results(module: &mut Module) -> Result<(), Refusal> {
    for target in module.all(&["omp.target"]) {
        for item in module[target].items(Clause::Map) {
            let Some(mapping) = module.producer(&item.outside) else { continue };
            // A directive's mappings have names as the source spells them, and these are mangled.
            let is_of_loop = module[mapping].text("name").is_some_and(|it| it.starts_with("_Q"));
            if is_of_loop
                && module[mapping].is_by_value()
                && is_result(module, target, &item.inside)
            {
                module.edit(mapping).map_by_reference("to|from|implicit");
            }
        }
    }
    Ok(())
}

/// A scalar that is both assigned and read is each iteration's temporary, and must not be shared.
fn is_result(module: &Module, target: Id, variable: &str) -> bool {
    let (mut is_assigned, mut is_read) = (false, false);
    for user in module.inside(target).map(|id| &module[id]).filter(|it| !it.names_its_operand()) {
        for (at, operand) in user.operands.iter().enumerate() {
            if module.variable(operand) != variable {
                continue;
            } else if user.range(Clause::Reduction).contains(&at) {
                return true;
            } else if user.destination() == Some(operand) {
                is_assigned = true;
            } else {
                is_read = true;
            }
        }
    }
    is_assigned && !is_read
}
