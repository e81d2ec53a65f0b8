//! OpenMPOpt replaces a load from a team's variable by the one value that is ever stored there, even if
//! another thread stored it. After `if (me == 0) first = mine;` and a barrier, each thread then takes
//! its own `mine` for `first`.
//!
//! It does so only where it sees every use of the variable. So each variable through which threads
//! may pass values gets a use that it cannot see through, and that makes no code.

use std::collections::HashSet;

use ferry_llvm::Module;
use ferry_llvm::ir::{Builder, Instruction, Layout, TypeKind, Value};

use super::flow::Flow;
use super::regions::{self, CAPTURES};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "thread-forwarding",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(hide_captures), Step::Compile(hide_shared_variables)],
};

const SHARED_SPACE: u32 = 3;

fn hide_captures(module: &Module<'_>) -> Result<(), Refusal> {
    let layout = module.layout();
    for region in regions::parallel_calls(module) {
        // Each thread has its own variables there.
        if regions::is_spmd_prologue(module, region.function()) {
            continue;
        }
        for store in regions::stores(&layout, region.arguments()[CAPTURES]) {
            let address = store.operands()[0];
            if may_pass_values(&layout, region, regions::variable(&layout, address)) {
                hide(&Builder::before(module, store), address);
            }
        }
    }
    Ok(())
}

/// Whether the threads of `region` may write `variable`, or device memory that it points to.
fn may_pass_values<'m>(layout: &Layout, region: Instruction<'m>, variable: Value<'m>) -> bool {
    let is_from_host = |value: Value<'m>| {
        let origin = regions::variable(layout, value);
        let user = origin.users().into_iter().find_map(Value::as_instruction);
        user.is_some_and(|it| {
            it.function().is_kernel() && it.function().parameters().contains(&origin)
        })
    };
    if !matches!(variable.ty().kind(), TypeKind::Pointer(_)) || is_from_host(variable) {
        return false;
    }
    if regions::bytes_of(layout, variable).is_none() {
        return true;
    }
    let mut flow = Flow::new(layout, region);
    flow.may_write(variable)
        || flow.reads_pointer
            && !matches!(regions::stores(layout, variable)[..], [it] if is_from_host(it.operands()[0]))
}

/// Those that a program puts in shared memory itself.
fn hide_shared_variables(module: &Module<'_>) -> Result<(), Refusal> {
    let layout = module.layout();
    for function in module.definitions() {
        let operands = function.instructions().into_iter().flat_map(|it| it.operands());
        let mut seen = HashSet::new();
        for base in operands.map(|it| layout.origin(it).base) {
            if base.as_variable().is_some_and(|it| !it.is_declaration())
                && base.ty().kind() == TypeKind::Pointer(SHARED_SPACE)
                && seen.insert(base)
            {
                hide(&Builder::before(module, function.blocks()[0].terminator()), base);
            }
        }
    }
    Ok(())
}

fn hide<'m>(b: &Builder<'m>, address: Value<'m>) {
    let generic = b.resize(address, b.module.pointer_type(0));
    b.call_named("__ferry_escape", b.module.void_type(), &[generic]);
}
