//! clang makes `teams distribute parallel for reduction` reduce within the team after every chunk,
//! and a chunk is one iteration for each thread.
//!
//! Each thread of an SPMD kernel has its own copy of the team's variables, and the teams reduction
//! combines all of those. So if both reductions have the same variables and operators, each thread
//! can add its result to its own copy, and the inner reduction can go.

use std::cell::LazyCell;

use ferry_abi::schedule::GRID_CHUNKED;
use ferry_llvm::Module;
use ferry_llvm::ir::{Function, Instruction};

use super::regions::{self, callees, is_call_of, only};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "chunk-reductions",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(reduce_once)],
};

/// An attribute on each function whose threads are to keep their own copies for its teams reduction.
pub const THREAD_COPIES: &str = "ferry.thread-copies";

const INNER: &str = "__kmpc_nvptx_parallel_reduce_nowait_v2";

/// The place of the shuffling function among its arguments.
const INNER_SHUFFLE: usize = 3;

fn reduce_once(module: &Module<'_>) -> Result<(), Refusal> {
    let (layout, text) = (module.layout(), LazyCell::new(|| module.to_text()));
    let with_list = |call| Some((call, regions::teams_list(call)?));
    for (outer, list) in Vec::from_iter(module.instructions().into_iter().filter_map(with_list)) {
        let Some(inner) = inner_reduction(module, outer.function()) else { continue };
        let operators = |call: Instruction<'_>, shuffle: usize| {
            code_of(&text, &combiner(call.arguments()[shuffle].as_function()?)?.name())
        };
        let variables = regions::listed(&layout, outer.arguments()[list]);
        // clang adds the results to their targets in the order of its list.
        let mut targets = regions::variables_in(&layout, regions::guarded_code(inner.block()));
        targets.retain(|it| variables.contains(it));
        targets.dedup();
        if targets == variables
            && operators(outer, list + 1)
                .is_some_and(|it| Some(it) == operators(inner, INNER_SHUFFLE))
        {
            // This result tells a thread to add its values to the original variables.
            inner.replace_with(inner.ty().integer(1));
            outer.function().set_setting(THREAD_COPIES, Some(""));
        }
    }
    Ok(())
}

/// The reduction of the `distribute parallel for` in `teams`. Within that loop the reduction's
/// variables are private, so it has no other way to the team's copies.
fn inner_reduction<'m>(module: &'m Module<'m>, teams: Function<'m>) -> Option<Instruction<'m>> {
    let region = teams.instructions().into_iter().find(|&it| regions::is_parallel(it))?;
    let code = regions::spmd_region_code(module, region)?;
    regions::distribution(teams).or_else(|| code.iter().copied().find(|&it| spans_grid(it)))?;
    only(code.into_iter().filter(|&it| is_call_of(it, INNER)))
}

/// Whether `call` starts the one loop that clang 23 makes of the two.
fn spans_grid(call: Instruction<'_>) -> bool {
    call.callee().is_some_and(|it| it.name().starts_with("__kmpc_for_static_init"))
        && regions::has_schedule(call, GRID_CHUNKED)
}

/// The function that applies the operators to two lists, which `shuffle` calls.
fn combiner(shuffle: Function<'_>) -> Option<Function<'_>> {
    only(callees(shuffle).filter(|it| it.name().contains("$reduction$reduction_func")))
}

/// The instructions of the function `name` in a module's `text`, without their metadata.
fn code_of<'t>(text: &'t str, name: &str) -> Option<Vec<&'t str>> {
    let start = format!("@\"{name}\"(");
    let mut lines = text.lines();
    lines.find(|line| line.starts_with("define ") && line.contains(&start))?;
    let code = lines.take_while(|&line| line != "}").filter(|line| !line.contains("#dbg_"));
    Some(code.filter_map(|line| line.split(", !").next()).collect())
}
