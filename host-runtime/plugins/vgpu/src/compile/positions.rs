//! Makes threads say where in the program they are, for warp operations that take the active lanes.
//!
//! Lock-step hardware runs lanes together that are at the same call, in the same iteration of each
//! loop, reached through the same callers. Each such call and loop gets a `Position` on the stack,
//! linked to the one around it and numbered in an order in which every branch goes forward. A split
//! kernel has no calls that matter, and keeps the same keys in arrays.

use std::collections::HashSet;
use std::mem::offset_of;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Builder, Flow, Function, Instruction, Opcode, Value};

use super::call_graph::CallGraph;
use super::emit::{self, register};
use super::kernels::KernelFacts;
use crate::registers::Position;
use crate::services;

pub fn track(module: &Module<'_>, kernels: &mut [KernelFacts]) {
    let Some(converge) = emit::thunk(module, services::CONVERGE) else { return };
    let graph = CallGraph::of(module, kernels);
    let mut needed = HashSet::new();
    for kernel in kernels {
        let reached = graph.reached_from(kernel.function(module));
        kernel.tracks_position = reached.contains(&converge);
        needed.extend(reached.into_iter().filter(|_| kernel.tracks_position && !kernel.is_split));
    }
    let stops = [services::CONVERGE, services::YIELD, services::TURN];
    let stops = graph.reaching(stops.into_iter().filter_map(|it| emit::thunk(module, it)));
    let may_stop = |call| graph.targets(call).iter().any(|callee| stops.contains(callee));
    let mut number = 0;
    for function in module.functions() {
        if needed.contains(&function) && stops.contains(&function) && !emit::is_thunk(function) {
            instrument(module, function, &may_stop, &mut number);
        }
    }
}

fn instrument<'m>(
    module: &'m Module<'m>,
    function: Function<'m>,
    may_stop: &dyn Fn(Instruction<'m>) -> bool,
    number: &mut u64,
) {
    let flow = Flow::of(function);
    let stops: Vec<Vec<_>> = flow
        .blocks
        .iter()
        .map(|block| block.instructions().into_iter().filter(|&it| may_stop(it)).collect())
        .collect();
    let entry = Builder::before(module, flow.blocks[0].instructions()[0]);
    entry.locate_at(None);
    let new_position = || entry.alloca(module.integer_type(64).array(2)).value();
    let (caller, call_position) = (emit::read_pointer(&entry, register!(position)), new_position());
    // Outer loops come first, so the last one to claim a block is its innermost.
    let mut surrounding = vec![caller; flow.blocks.len()];
    for (index, calls) in stops.iter().enumerate() {
        let body = flow.loop_at(index);
        if body.iter().any(|&block| !stops[block].is_empty()) {
            *number += 1;
            let position = new_position();
            let (b, key) = count_iterations(module, &flow, index, *number << 32);
            set(&b, position, surrounding[index], key);
            body.into_iter().for_each(|block| surrounding[block] = position);
        }
        for &call in calls {
            *number += 1;
            let b = Builder::before(module, call);
            set(&b, call_position, surrounding[index], b.i64(*number << 32));
            emit::write(&b, register!(position), call_position);
        }
    }
}

fn set<'m>(b: &Builder<'m>, position: Value<'m>, outer: Value<'m>, key: Value<'m>) {
    b.store(outer, b.offset(position, b.i64(offset_of!(Position, outer) as u64)));
    b.store(key, b.offset(position, b.i64(offset_of!(Position, key) as u64)));
}

/// A value that is `first` on entering a loop and grows with each iteration, and a builder after it.
pub fn count_iterations<'m>(
    module: &'m Module<'m>,
    flow: &Flow<'m>,
    header: usize,
    first: u64,
) -> (Builder<'m>, Value<'m>) {
    let instructions = flow.blocks[header].instructions();
    let key = Builder::at_start(module, flow.blocks[header]).phi(module.integer_type(64));
    let body = instructions.into_iter().find(|it| !it.is(Opcode::PHI));
    let b = Builder::before(module, body.expect("a block ends in a branch"));
    let next = b.with_constant(Opcode::ADD, key.value(), 1);
    // Blocks that nothing reaches need a value too.
    for block in flow.blocks[header].function().blocks() {
        let repeats = flow.index.get(&block).is_some_and(|&from| flow.dominates(header, from));
        for _ in block.successors().into_iter().filter(|&to| to == flow.blocks[header]) {
            key.add_incoming(if repeats { next } else { b.i64(first) }, block);
        }
    }
    (b, key.value())
}
