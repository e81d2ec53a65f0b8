//! clang puts a local variable whose allocator is `omp_const_mem_alloc` in the GPU's constant memory,
//! and then initialises it with a store. A kernel cannot write there, so the optimiser may drop that.

use ferry_llvm::Module;
use ferry_llvm::ir::{Opcode, TypeKind};

use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "constant-locals",
    front_end: FrontEnd::Clang,
    releases: &[22],
    steps: &[Step::Compile(move_to_global_memory)],
};

const GLOBAL_SPACE: u32 = 1;
const CONSTANT_SPACE: u32 = 4;

fn move_to_global_memory(module: &Module<'_>) -> Result<(), Refusal> {
    for old in module.variables() {
        let nothing = old.content_type().poison();
        let is_constant = old.ty().kind() == TypeKind::Pointer(CONSTANT_SPACE);
        if !is_constant || !old.is_local() || old.initialiser() != Some(nothing) {
            continue;
        }
        let new = module.add_variable_in(GLOBAL_SPACE, &old.name(), nothing);
        new.make_local();
        new.set_alignment(old.alignment());
        let casts =
            old.users().into_iter().filter(|it| it.opcode() == Some(Opcode::ADDRSPACE_CAST));
        casts.for_each(|cast| cast.replace_uses_with(new.address_as(cast.ty())));
    }
    Ok(())
}
