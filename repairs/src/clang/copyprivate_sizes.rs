//! clang does not tell `__kmpc_copyprivate` how large the variables are, though on a GPU they must go
//! by way of the heap. The device runtime would set 16 KiB aside for each, in every team.

use ferry_llvm::Module;
use ferry_llvm::ir::Builder;

use super::regions;
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "copyprivate-sizes",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(pass_sizes)],
};

fn pass_sizes(module: &Module<'_>) -> Result<(), Refusal> {
    let (layout, size) = (module.layout(), module.integer_type(64));
    for call in module.calls_of("__kmpc_copyprivate") {
        let [_, _, _, list, copy, is_source] = call.arguments()[..] else { continue };
        let variables = regions::listed(&layout, list).into_iter();
        let sizes = variables.map(|it| Some(size.integer(regions::bytes_of(&layout, it)?)));
        // A reference may be to a variable of any caller's.
        let Some(sizes) = sizes.collect::<Option<Vec<_>>>() else { continue };
        let table = module.add_variable("copyprivate.sizes", size.array_of(&sizes));
        table.set_constant(true);
        table.make_local();
        let (table, count) = (table.address_as(list.ty()), size.integer(sizes.len() as u64));
        let arguments = [table, count, list, copy, is_source];
        let b = Builder::before(module, call);
        regions::call_runtime(&b, "__ferry_copyprivate", module.void_type(), &arguments);
        call.erase();
    }
    Ok(())
}
