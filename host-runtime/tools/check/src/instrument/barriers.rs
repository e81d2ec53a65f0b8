//! Tells the checker at which barrier of the program a thread arrives.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Builder, Instruction, Opcode, Place, Value};
use ferry_runtime::abi::extension::marks::{COUNTED_ARRIVAL, REGION_BARRIER, UNALIGNED_BARRIER};
use rustc_hash::FxHashSet;

use super::{helpers, plain_name};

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
        wrapper.remove_attribute(Place::Function, "noinline");
        wrapper.add_attribute(Place::Function, "alwaysinline", 0);
    }
}

pub fn announce(module: &Module<'_>) {
    let instructions = module.instructions().into_iter();
    let barriers: Vec<_> =
        instructions.filter_map(|it| Some((it, classify(module, it)?))).collect();
    // The optimiser removes the team's barrier after a kernel's last region, so that a thread which
    // skips one of the region's barriers just ends.
    let in_regions = barriers.iter().filter(|(_, (hook, _))| *hook != "team_barrier");
    let functions: FxHashSet<_> = in_regions.map(|(barrier, _)| barrier.function()).collect();
    for kernel in functions.into_iter().filter(|it| it.is_kernel()) {
        for end in kernel.instructions().into_iter().filter(|it| it.is(Opcode::RET)) {
            helpers::hook(&Builder::before(module, end), "thread_end", module.void_type(), &[]);
        }
    }
    for ((barrier, (hook, detail)), number) in barriers.into_iter().zip(0..) {
        let b = Builder::before(module, barrier);
        helpers::hook(&b, hook, module.void_type(), &[b.i32(number), detail]);
    }
}

/// The hook for `instruction` and its last argument, if it is a barrier.
fn classify<'m>(
    module: &'m Module<'m>,
    instruction: Instruction<'m>,
) -> Option<(&'static str, Value<'m>)> {
    if instruction.is(Opcode::ATOMIC_RMW) && instruction.has_metadata(COUNTED_ARRIVAL) {
        return Some(("counted_barrier", instruction.operands()[1]));
    }
    let of_team =
        |aligned: bool| Some(("team_barrier", module.integer_type(32).integer(aligned.into())));
    let name = instruction.callee()?.name();
    if name == "llvm.amdgcn.s.barrier" {
        return of_team(!instruction.has_setting(UNALIGNED_BARRIER));
    }
    match (name.strip_prefix("llvm.nvvm.barrier.cta.")?, &instruction.arguments()[..]) {
        ("sync.count", &[number, threads])
            if number.as_integer() == Some(REGION_BARRIER.into()) =>
        {
            Some(("region_barrier", threads))
        }
        (kind, _) if kind.ends_with(".all") => of_team(kind.contains("aligned")),
        _ => None,
    }
}
