//! Finds the loops in which a thread does nothing but try to take a lock of the program's own making.

use ferry_jit::llvm::ir::{AtomicOperation, Block, Builder, Instruction, Opcode};
use ferry_plugin_vgpu::events::Probes;

use super::helpers;

/// The most blocks in such a loop. Unoptimised code has several.
const MOST_BLOCKS: usize = 6;

pub fn announce(probes: &Probes<'_>) {
    let module = probes.module;
    for probe in probes.all.iter().filter(|it| !it.site.is_runtimes && spins(it.instruction)) {
        let (b, Some((lock, _))) = (Builder::before(module, probe.instruction), probe.address)
        else {
            continue;
        };
        let arguments = [b.i32(probes.id(probe).0), b.resize(lock, module.pointer_type(0))];
        helpers::hook(&b, "spin", module.void_type(), &arguments);
    }
}

/// An update that retries compares with what it last saw, where a lock compares with a constant.
fn spins(attempt: Instruction<'_>) -> bool {
    let takes_lock =
        attempt.is(Opcode::CMPXCHG) || attempt.is_atomic_operation(AtomicOperation::Exchange);
    if !takes_lock || attempt.operands()[1].as_integer().is_none() {
        return false;
    }
    let (start, only_waits) = (attempt.block(), |block: &Block<'_>| {
        let has_effect = |it: &Instruction<'_>| {
            let is_work = |name: String| !name.starts_with("llvm.") && !name.contains("check.");
            let is_write = [Opcode::STORE, Opcode::ATOMIC_RMW, Opcode::CMPXCHG]
                .into_iter()
                .any(|op| it.is(op));
            it.value() != attempt.value()
                && (is_write || it.callee().is_some_and(|it| is_work(it.name())))
        };
        !block.instructions().iter().any(has_effect)
    });
    let mut reached = vec![start];
    let repeats = (0..MOST_BLOCKS).any(|_| {
        reached =
            reached.iter().filter(|it| only_waits(it)).flat_map(|it| it.successors()).collect();
        reached.contains(&start)
    });
    // It is safe to do the work in a branch that joins the other inside the loop, since the lanes meet there.
    let ways = start.successors();
    let joins = |way: &Block<'_>| {
        *way != start
            && ways
                .iter()
                .any(|other| other != way && *other != start && other.successors().contains(way))
    };
    repeats && !ways.iter().any(joins)
}
