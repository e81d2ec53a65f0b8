//! CUDA's atomic functions order nothing else, but clang makes them sequentially consistent. That is slow on a
//! card, and would hide from the checker a race that a build with `nvcc` has.

use ferry_llvm::Module;

use crate::{FrontEnd, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "atomic-ordering",
    front_end: FrontEnd::Clang,
    releases: &[22],
    steps: &[Step::Kernels(relax)],
};

/// clang's header has a `static` function such as `__ullAtomicAdd` for each.
fn is_wrapper(symbol: &str) -> bool {
    let name =
        symbol.strip_prefix("_ZL").map(|it| it.trim_start_matches(|c: char| c.is_ascii_digit()));
    let rest = name.and_then(|it| it.strip_prefix("__"));
    rest.is_some_and(|it| it.trim_start_matches(char::is_lowercase).starts_with("Atomic"))
}

fn relax(module: &Module<'_>) {
    let wrappers = module.definitions().into_iter().filter(|it| is_wrapper(&it.name()));
    wrappers.flat_map(|it| it.instructions()).for_each(|it| it.relax());
}
