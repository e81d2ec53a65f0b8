//! On a GPU, flang leaves out the barrier at the end of a worksharing loop.

use super::fir::Module;
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "loop-barriers",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(add_barriers), Step::Convergent(BARRIER)],
};

/// `omp.barrier` could make flang choose another kind of kernel than it has told the host.
const BARRIER: &str = "__ferry_end_loop";

fn add_barriers(module: &mut Module) -> Result<(), Refusal> {
    if !module.is_for_device() {
        return Ok(());
    }
    for id in module.all(&["omp.wsloop"]) {
        let whole = module.outermost_wrapper(id);
        let region = module[whole].parent.expect("it is in a function");
        let next = module.children(region).skip_while(|&it| it != whole).nth(1);
        let ends_region = module[region].name == "omp.parallel"
            && next.is_some_and(|it| module[it].name == "omp.terminator");
        if module[id].property("nowait").is_none() && whole == id && !ends_region {
            let mut code = module.code_at(id);
            module.add_function(BARRIER, "()", None);
            code.line(&format!("fir.call @{BARRIER}() : () -> ()"));
            module.put_after(id, code);
        }
    }
    Ok(())
}
