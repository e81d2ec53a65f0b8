//! Makes each barrier of the program a site of its own.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::AttributeIndex;

use super::plain_name;

/// The runtime's functions of which each call is a barrier of its own.
const WRAPPERS: [&str; 6] = [
    "__kmpc_barrier",
    "__kmpc_barrier_simple_spmd",
    "__kmpc_cancel_barrier",
    "__kmpc_ferry_aligned_barrier",
    "ompx_sync_block",
    "ompx_sync_block_acq_rel",
];

/// Marks those for inlining.
pub fn expose(module: &Module<'_>) {
    for wrapper in
        module.definitions().into_iter().filter(|&it| WRAPPERS.contains(&&*plain_name(it)))
    {
        wrapper.remove_attribute(AttributeIndex::Function, "noinline");
        wrapper.add_attribute(AttributeIndex::Function, "alwaysinline", 0);
    }
}
