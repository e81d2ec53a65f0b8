//! Makes a thread give way wherever it could be waiting for another to change memory.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Builder, Opcode};

use super::{emit, subscribers};

pub fn insert(module: &Module<'_>) {
    for instruction in module.instructions() {
        let reads = instruction.is(Opcode::ATOMIC_RMW) && instruction.is_used()
            || instruction.is(Opcode::LOAD)
                && (instruction.is_atomic() || instruction.is_volatile());
        // `omp flush` turns a loop of plain loads into a wait.
        if reads || instruction.is(Opcode::FENCE) {
            emit::always_poll(&Builder::after(module, subscribers::end_of(instruction)));
        } else if instruction.is(Opcode::CMPXCHG) {
            let b = Builder::after(module, subscribers::end_of(instruction));
            emit::poll(&b, b.with_constant(Opcode::XOR, b.extract(instruction.value(), 1), 1));
        }
    }
}
