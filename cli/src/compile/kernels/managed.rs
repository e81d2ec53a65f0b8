//! `__managed__` variables. Their memory is allocated as the program starts, so the code of the host and of
//! a device reaches each through a pointer.

use std::collections::HashMap;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Builder, Linkage, TypeKind, Variable, Visibility};
use ferry_runtime::abi::kernel_language::MANAGED_SUFFIX;

/// As the preludes name it.
const SECTION: &str = "ferry_managed";

/// Returns the pointer of each such variable. A device's variable itself keeps only its first value.
pub fn reach_through_pointers<'m>(
    module: &'m Module<'m>,
    linkage: Linkage,
) -> HashMap<Variable<'m>, Variable<'m>> {
    let mut pointers = HashMap::new();
    for variable in module.variables().into_iter().filter(|it| it.section() == SECTION) {
        let TypeKind::Pointer(space) = variable.ty().kind() else { continue };
        let pointer = module.add_variable_in(
            space,
            &(variable.name() + MANAGED_SUFFIX),
            variable.ty().zero(),
        );
        match variable.is_local() || linkage == Linkage::Internal {
            true => pointer.make_local(),
            false => pointer.set_linkage(linkage, Visibility::Protected),
        }
        pointer.set_externally_initialised();
        variable.set_section("");
        let mut users = HashMap::<_, Vec<_>>::new();
        variable
            .instructions_using()
            .into_iter()
            .for_each(|it| users.entry(it.function()).or_default().push(it));
        for (function, instructions) in users {
            let b = Builder::at_start(module, function.blocks()[0]);
            let address = b.load(variable.ty(), pointer.value()).value();
            b.replace_variables(&instructions, |it| (it == variable).then_some(address));
        }
        pointers.insert(variable, pointer);
    }
    pointers
}
