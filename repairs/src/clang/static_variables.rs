//! clang renames a `static __device__` variable once the host's code uses it. Device code that comes before that
//! use keeps the old name, which nothing defines.

use ferry_llvm::Module;

use crate::{FrontEnd, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "static-variables",
    front_end: FrontEnd::Clang,
    releases: &[22],
    steps: &[Step::Kernels(join_names)],
};

fn join_names(module: &Module<'_>) {
    for renamed in module.variables() {
        let name = renamed.name();
        let original = ["__static__", ".static."]
            .iter()
            .find_map(|it| module.variable(name.rsplit_once(it)?.0));
        if let Some(original) = original.filter(|it| it.is_declaration()) {
            original.replace_uses_with(renamed.value());
        }
    }
}
