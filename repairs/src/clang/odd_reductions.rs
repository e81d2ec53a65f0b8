//! Threads exchange a reduction's variables in pieces of up to 8 bytes, and clang gets the pieces of 1
//! and 2 bytes wrong. After a shuffle it stores 4 bytes for each. Between warps it takes each from the
//! start of its variable, wherever it lies.

use std::collections::HashMap;

use ferry_llvm::Module;
use ferry_llvm::ir::{Builder, Function, Instruction, Opcode, TypeKind, Value};

use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "odd-reductions",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(narrow_shuffles), Step::Compile(place_pieces)],
};

/// flang shares this code with clang.
pub fn narrow_shuffles(module: &Module<'_>) -> Result<(), Refusal> {
    for shuffle in module.calls_of("__kmpc_shuffle_int32") {
        let widened = shuffle.arguments()[0];
        let is_clangs = shuffle.function().name().starts_with("_omp_reduction_shuffle");
        if !is_clangs || !widened.opcode().is_some_and(Opcode::is_cast) {
            continue;
        }
        let users = shuffle.users().into_iter().filter_map(Value::as_instruction);
        for store in users.filter(|it| it.is(Opcode::STORE)) {
            let b = Builder::before(module, store);
            let piece = b.resize(shuffle.value(), widened.operands()[0].ty());
            b.store(piece, store.operands()[1]).access_like(store);
            store.erase();
        }
    }
    Ok(())
}

fn place_pieces(module: &Module<'_>) -> Result<(), Refusal> {
    let is_copy = |it: &Function<'_>| it.name().starts_with("_omp_reduction_inter_warp_copy");
    module.definitions().into_iter().filter(is_copy).for_each(|it| place_in(module, it));
    Ok(())
}

/// Each piece is one volatile store to shared memory and then one volatile load from there. Only those
/// of 4 bytes, which come first, can be in a loop.
fn place_in<'m>(module: &'m Module<'m>, function: Function<'m>) {
    let layout = module.layout();
    // By a variable's place in the list, how many of its bytes earlier pieces have.
    let mut done = HashMap::<Option<i64>, u64>::new();
    let mut rounds = 1;
    for instruction in function.instructions() {
        // A loop's test is the only comparison with such a constant.
        if instruction.ty().kind() == TypeKind::Integer(1) {
            let bound = instruction.operands()[1].as_integer();
            rounds = bound.filter(|&it| it > 1).unwrap_or(rounds);
        }
        let Some((access, at)) = access_of_variable(instruction) else { continue };
        let address = access.operands()[at];
        let slot = layout.origin(address).base.operands()[0];
        let offset = done.entry(layout.origin(slot).offset).or_default();
        if *offset > 0 {
            let b = Builder::before(module, access);
            access.set_operand(at, b.offset(address, b.i64(*offset)));
        }
        if instruction.is(Opcode::LOAD) {
            *offset += std::mem::replace(&mut rounds, 1) * layout.size(instruction.ty());
        }
    }
}

/// The other end of a copy to or from shared memory, and which of its operands is the address.
fn access_of_variable(of_shared: Instruction<'_>) -> Option<(Instruction<'_>, usize)> {
    match of_shared.opcode().filter(|_| of_shared.is_volatile())? {
        Opcode::STORE => Some((of_shared.operands()[0].as_instruction()?, 0)),
        _ => Some((of_shared.users().first()?.as_instruction()?, 1)),
    }
}
