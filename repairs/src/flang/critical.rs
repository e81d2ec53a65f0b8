//! The lanes of an AMD wave run in step, so one that waits to enter `critical` keeps the lane inside
//! from leaving. clang lets lanes in one at a time, and flang does not.
//!
//! The repair puts each region in a loop of turns. The device runtime says how many there are.

use super::fir::Module;
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "critical-turns",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(take_turns), Step::Convergent(END_TURN), Step::Compile(rename_locks)],
};

const LAST_TURN: &str = "__ferry_last_turn";
const OWN_TURN: &str = "__ferry_own_turn";
const END_TURN: &str = "__ferry_end_turn";

fn take_turns(module: &mut Module) -> Result<(), Refusal> {
    if !module.is_for_device() {
        return Ok(());
    }
    for region in module.all(&["omp.critical"]) {
        // A lane that is in one region has its wave to itself.
        if module.around(region).any(|it| module[it].name == "omp.critical") {
            continue;
        }
        let (mut before, mut after) = (module.code_at(region), module.code_at(region));
        let [last, own] = [LAST_TURN, OWN_TURN].map(|name| {
            module.add_function(name, "() -> i64", None);
            let number = before.value(&format!("fir.call @{name}() : () -> i64"));
            before.value(&format!("fir.convert {number} : (i64) -> index"))
        });
        let first = before.constant(0);
        let turn = before.start_loop(&first, &last);
        let is_own = before.value(&format!("arith.cmpi eq, {turn}, {own} : index"));
        before.start_if(&is_own);

        after.end_if();
        module.add_function(END_TURN, "()", None);
        after.line(&format!("fir.call @{END_TURN}() : () -> ()"));
        after.end_loop();
        module.put_before(region, before);
        module.put_after(region, after);
    }
    Ok(())
}

/// PTX allows no dot in a name. These are clang's names, so a name also means one lock in both languages.
fn rename_locks(module: &ferry_llvm::Module<'_>) -> Result<(), Refusal> {
    for lock in module.variables() {
        if let Some(rest) = lock.name().strip_prefix(".gomp_critical_user_") {
            lock.set_name(&format!("_gomp_critical_user_{}", rest.replace('.', "$")));
        }
    }
    Ok(())
}
