//! Gives `volatile` the two meanings that CUDA and HIP programs count on.
//!
//! - Much old code reduces through `volatile` shared memory, with no barrier. That is undefined since Volta, and
//!   the checker says so, but it works on every card while a warp has not diverged.
//! - A loop may wait for a `volatile` flag. PTX's memory model makes such accesses relaxed atomics. Those of
//!   other data stay plain here, so that a missing fence or barrier is still a race.

use std::collections::HashSet;

use ferry_abi::kernel_language::PARAMETERS_SUFFIX;
use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Builder, Flow, Function, Instruction, Opcode, TypeKind, Value};

use crate::card::Vendor;

pub fn interpret(module: &Module<'_>, vendor: Vendor) {
    if !module.variables().iter().any(|it| it.name().ends_with(PARAMETERS_SUFFIX)) {
        return;
    }
    let all = Vec::from_iter(module.instructions().into_iter().filter(|it| it.is_volatile()));
    let functions = HashSet::<Function<'_>>::from_iter(all.iter().map(|it| it.function()));
    let polls = Vec::from_iter(functions.into_iter().flat_map(polls));
    let flags = HashSet::<Value<'_>>::from_iter(polls.iter().map(|it| it.operands()[0]));
    for access in all {
        let is_store = access.is(Opcode::STORE);
        let (first, layout) = (access.operands()[0], module.layout());
        let ty = if is_store { first.ty() } else { access.ty() };
        let is_flag =
            if is_store { polls.iter().any(|it| it.ty() == ty) } else { flags.contains(&first) };
        let is_scalar = matches!(
            ty.kind(),
            TypeKind::Integer(8 | 16 | 32 | 64) | TypeKind::Float(_) | TypeKind::Pointer(_)
        );
        if is_flag
            && is_scalar
            && !access.is_atomic()
            && access.alignment() >= layout.stored_size(ty)
        {
            access.make_relaxed();
        }
        if is_store {
            gather_lanes(&Builder::before(module, access), vendor);
            gather_lanes(&Builder::after(module, access), vendor);
        }
    }
}

fn gather_lanes(b: &Builder<'_>, vendor: Vendor) {
    match vendor {
        Vendor::Nvidia => b.intrinsic("llvm.nvvm.activemask", &[], &[]),
        Vendor::Amd => {
            let yes = b.module.integer_type(1).integer(1);
            b.intrinsic("llvm.amdgcn.ballot", &[b.module.integer_type(64)], &[yes])
        }
    };
}

/// The volatile loads that decide when a loop ends, if the loop has one of them.
fn polls(function: Function<'_>) -> Vec<Instruction<'_>> {
    let flow = Flow::of(function);
    let in_loop = |header| {
        let body = flow.loop_at(header);
        let is_inside = |block| flow.index.get(&block).is_some_and(|it| body.contains(it));
        let blocks = body.iter().map(|&it| flow.blocks[it]);
        let exits = blocks.filter(|it| !it.successors().into_iter().all(is_inside));
        let loads = volatile_sources(exits.filter_map(|it| it.instructions().pop()).collect());
        if loads.iter().any(|it| is_inside(it.block())) { loads } else { Vec::new() }
    };
    (0..flow.blocks.len()).flat_map(in_loop).collect()
}

/// The volatile loads whose values reach any of `pending`, also by way of local variables.
fn volatile_sources(mut pending: Vec<Instruction<'_>>) -> Vec<Instruction<'_>> {
    let (mut seen, mut found) = (HashSet::new(), Vec::new());
    while let Some(it) = pending.pop() {
        let mut inputs = it.operands();
        if it.is(Opcode::LOAD) {
            let mut address = inputs.swap_remove(0).as_instruction();
            while let Some(cast) = address.filter(|it| it.opcode().is_some_and(Opcode::is_cast)) {
                address = cast.operands()[0].as_instruction();
            }
            if address.is_some_and(|it| it.is(Opcode::ALLOCA)) {
                let users = it.operands()[0].users().into_iter().filter_map(Value::as_instruction);
                inputs.extend(users.filter(|it| it.is(Opcode::STORE)).map(|it| it.operands()[0]));
            } else if it.is_volatile() {
                found.push(it);
            }
        }
        pending.extend(
            inputs.into_iter().filter(|&it| seen.insert(it)).filter_map(Value::as_instruction),
        );
    }
    found
}
