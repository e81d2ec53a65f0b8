//! In an SPMD kernel every thread runs the code around the parallel region, and clang gives each a
//! copy of its own of the variables there. So a variable that is private to `target` or `teams`, and
//! shared in the region, is not shared at all.
//!
//! Where the region may write such a variable, the first thread's copy moves to memory that the team
//! can reach, and every thread hands the region that copy. The others keep their initial values,
//! which a teams reduction combines like any others.

use std::collections::HashSet;

use ferry_llvm::Module;
use ferry_llvm::ir::{Builder, Function, Instruction, Layout, Opcode, Value};

use super::chunk_reductions::THREAD_COPIES;
use super::flow::Flow;
use super::regions::{self, call_runtime, is_call_of};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "spmd-team-variables",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(share_written_variables)],
};

fn share_written_variables(module: &Module<'_>) -> Result<(), Refusal> {
    let layout = module.layout();
    let mut all = regions::parallel_calls(module);
    all.retain(|region| regions::is_spmd_prologue(module, region.function()));
    let (mut variables, mut captures) = (Vec::new(), Vec::new());
    for &region in &all {
        let exempt = served_otherwise(&layout, region.function());
        let callers = regions::callers(region.function());
        let locals = callers.flat_map(Function::instructions).filter(|it| it.is(Opcode::ALLOCA));
        let before = captures.len();
        for local in locals.map(|it| it.value()).filter(|it| !exempt.contains(it)) {
            let mut flow = Flow::new(&layout, region);
            if flow.may_write(local) {
                // A pointer to an array section is captured by an address of its own.
                let holders =
                    flow.captures.iter().map(|it| regions::variable(&layout, it.operands()[0]));
                variables.extend(holders.chain([local]));
                captures.extend(flow.captures);
            }
        }
        if captures.len() > before {
            call_runtime(
                &Builder::after(module, region),
                "__ferry_end_sharing",
                module.void_type(),
                &[],
            );
        }
    }
    for store in distinct(captures) {
        let (b, own) = (Builder::before(module, store), store.operands()[0]);
        store.set_operand(0, call_runtime(&b, "__ferry_share", own.ty(), &[own]));
    }
    for variable in distinct(variables) {
        if let Some((local, bytes)) =
            variable.as_instruction().zip(regions::bytes_of(&layout, variable))
        {
            move_first_copy(module, local, bytes);
        }
    }
    Ok(())
}

fn distinct<T: Copy + Eq + std::hash::Hash>(items: Vec<T>) -> impl Iterator<Item = T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(move |&it| seen.insert(it))
}

/// The variables of `function` for which the device runtime counts on a copy in each thread.
fn served_otherwise<'m>(layout: &Layout, function: Function<'m>) -> Vec<Value<'m>> {
    let last = regions::distribution(function).map(regions::last_code).unwrap_or_default();
    let mut found = regions::variables_in(layout, last);
    if function.setting(THREAD_COPIES).is_some() {
        let list = |call: Instruction<'m>| Some(call.arguments()[regions::teams_list(call)?]);
        let lists = function.instructions().into_iter().filter_map(list);
        found.extend(lists.flat_map(|it| regions::listed(layout, it)));
    }
    found
}

/// Gives the function's code the address that `__ferry_team_variable` chooses in place of `local`.
fn move_first_copy<'m>(module: &'m Module<'m>, local: Instruction<'m>, bytes: u64) {
    let (function, entry) = (local.function(), local.block());
    let cast = local.users().into_iter().filter_map(Value::as_instruction);
    let own = cast.into_iter().find(|it| it.is(Opcode::ADDRSPACE_CAST)).unwrap_or(local);
    let mut users = Vec::from_iter(own.users().into_iter().filter_map(Value::as_instruction));
    users.retain(|it| !it.callee().is_some_and(|it| it.name().starts_with("llvm.lifetime.")));

    // A kernel's entry block keeps its parameters and then starts the device runtime. With `-g`, that
    // is the function which the kernel calls.
    let is_kernel = entry.instructions().into_iter().any(|it| is_call_of(it, "__kmpc_target_init"));
    let b = match is_kernel {
        true => Builder::at_start(module, entry.successors()[0]),
        false => Builder::after(module, own),
    };
    let bytes = b.i64(bytes);
    let chosen = call_runtime(&b, "__ferry_team_variable", own.ty(), &[own.value(), bytes]);
    if is_kernel {
        users.retain(|it| it.block() != entry);
        if regions::stores(&module.layout(), own.value()).iter().any(|it| it.block() == entry) {
            b.copy(chosen, own.value(), bytes);
        }
    }
    for user in users {
        let places = user.operands().into_iter().enumerate().filter(|(_, it)| *it == own.value());
        places.for_each(|(index, _)| user.set_operand(index, chosen));
    }
    let is_end = |it: &Instruction<'_>| match is_kernel {
        true => is_call_of(*it, "__kmpc_target_deinit"),
        false => it.is(Opcode::RET),
    };
    for end in function.instructions().into_iter().filter(is_end) {
        let b = Builder::before(module, end);
        call_runtime(&b, "__ferry_end_team_variable", module.void_type(), &[chosen, bytes]);
    }
}
