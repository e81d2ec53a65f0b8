//! clang makes a global of a local or private variable that has a predefined allocator. So all threads,
//! or those of a team, share one copy. With `omp_const_mem_alloc`, a kernel cannot even write it.
//!
//! The repair puts it on the stack, where the later repairs treat it like any other local.

use ferry_llvm::Module;
use ferry_llvm::ir::{Builder, Function, TypeKind, Value};

use super::regions;
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "allocated-locals",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(move_to_stack)],
};

const SHARED_SPACE: u32 = 3;

fn move_to_stack(module: &Module<'_>) -> Result<(), Refusal> {
    for old in module.variables() {
        let ty = old.content_type();
        if !old.is_local() || old.initialiser() != Some(ty.poison()) {
            continue;
        }
        let users = old.value().instructions_using();
        let Some(function) = users.first().map(|it| it.function()) else { continue };
        let is_shared = old.ty().kind() == TypeKind::Pointer(SHARED_SPACE);
        if users.iter().any(|it| it.function() != function)
            || is_shared && !runs_on_each_thread(module, function)
        {
            continue;
        }
        let b = Builder::before(module, function.blocks()[0].instructions()[0]);
        b.locate_at(None);
        let new = b.alloca(ty);
        new.set_alignment(old.alignment());
        let address = b.resize(new.value(), module.pointer_type(0));
        // Code reaches another address space only through a cast, which a stand-in must not have.
        let stand_in = module.add_variable_in(0, "", ty.poison());
        old.replace_uses_with(stand_in.address_as(old.ty()));
        b.replace_variables(&users, |it| (it == stand_in).then_some(address));
        stand_in.replace_uses_with(stand_in.ty().poison());
        stand_in.erase();
        old.erase();
    }
    Ok(())
}

/// Anywhere else, `omp_pteam_mem_alloc` is how a program asks for a team's shared memory.
fn runs_on_each_thread(module: &Module<'_>, function: Function<'_>) -> bool {
    let regions_of = |it: Function<'_>| {
        let mut users = it.users().into_iter().filter_map(Value::as_instruction);
        users.any(|it| regions::is_parallel(it))
    };
    let has_region = function.instructions().into_iter().any(|it| regions::is_parallel(it));
    let is_outlined = function.name().contains("_omp_outlined");
    is_outlined && regions::callers(function).any(regions_of)
        || has_region && regions::is_spmd_prologue(module, function)
}
