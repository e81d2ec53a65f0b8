//! Finds the kernels in which a thread might hand the address of a local to another.
//!
//! A subscriber tells whose local an address is by the stack that it lies in, and the threads of a split
//! kernel share one. So such kernels stay on fibers while they are watched.

use std::collections::HashSet;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{AttributeIndex, Function, Instruction, Opcode, Value};

use super::call_graph::CallGraph;
use super::kernels::KernelFacts;

pub fn note(module: &Module<'_>, kernels: &mut [KernelFacts]) {
    let leaking = module.definitions().into_iter().filter(|&it| has_escape(it));
    let reaching = CallGraph::of(module, kernels).reaching(leaking);
    kernels.iter_mut().for_each(|it| it.needs_stacks = reaching.contains(&it.function(module)));
}

fn has_escape(function: Function<'_>) -> bool {
    let is_copy = |index| function.has_attribute(AttributeIndex::Parameter(index), "byval");
    let copies = function.parameters().into_iter().enumerate().filter(|it| is_copy(it.0));
    let locals = function.instructions().into_iter().filter(|it| it.is(Opcode::ALLOCA));
    let mut pending = Vec::from_iter(copies.map(|it| it.1).chain(locals.map(|it| it.value())));
    let mut seen = HashSet::new();
    while let Some(address) = pending.pop() {
        for user in address.users().into_iter().filter_map(Value::as_instruction) {
            let Some(aliases) = aliases(address, user) else { return true };
            pending.extend(aliases.into_iter().filter(|&it| seen.insert(it)));
        }
    }
    false
}

/// The values that `user` makes of `address`. `None` if it may keep the address anywhere else.
fn aliases<'m>(address: Value<'m>, user: Instruction<'m>) -> Option<Vec<Value<'m>>> {
    match user.opcode()? {
        Opcode::GET_ELEMENT_PTR | Opcode::ADDRSPACE_CAST | Opcode::PHI | Opcode::SELECT => {
            Some(vec![user.value()])
        }
        Opcode::LOAD | Opcode::ICMP => Some(Vec::new()),
        Opcode::STORE => (user.operands()[0] != address).then(Vec::new),
        Opcode::CALL => {
            let callee = user.callee()?.as_function()?;
            if callee.is_declaration() {
                // Intrinsics, maths and the driver's services keep no address, but may return one.
                return Some(Vec::from_iter((user.ty() == address.ty()).then(|| user.value())));
            }
            let (arguments, parameters) = (user.arguments(), callee.parameters());
            let places = arguments.into_iter().enumerate().filter(|it| it.1 == address);
            places.map(|(index, _)| parameters.get(index).copied()).collect()
        }
        _ => None,
    }
}
