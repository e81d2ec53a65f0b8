//! Makes the threads of a kernel take turns in its long loops.
//!
//! On a GPU, neighbouring threads use neighbouring addresses, and each strides far. Run to its end,
//! a thread would use a sliver of each cache line, which would be gone before its neighbour came.

use std::collections::HashSet;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Block, Builder, Flow, Function, Instruction, Opcode, TypeKind};

use super::emit::{self, register};
use super::kernels::KernelFacts;
use crate::services;

const LINE_BYTES: u64 = 64;
/// A loop with more reads than this has enough of them under way without help. Its turns are shorter, so
/// that the lines of one are still in the first cache for the next thread.
const MOST_PREFETCHES: usize = 6;

pub fn insert(module: &Module<'_>, kernels: &[KernelFacts]) {
    for kernel in kernels {
        // By default the others get so many threads that none repeats its loop.
        instrument(module, kernel.function(module), kernel.synchronises);
    }
}

/// Only outermost loops are changed, which keeps the cost out of hot inner ones.
fn instrument<'m>(module: &'m Module<'m>, kernel: Function<'m>, prefetches: bool) {
    let (flow, mut done) = (Flow::of(kernel), HashSet::new());
    for header in 0..flow.blocks.len() {
        if done.contains(&header) {
            continue;
        }
        let body = flow.loop_at(header);
        let blocks: HashSet<_> = body.iter().map(|&it| flow.blocks[it]).collect();
        let code: Vec<_> = blocks.iter().flat_map(|it| it.instructions()).collect();
        let accesses = |opcode, address| {
            code.iter()
                .copied()
                .filter(|it| it.is(opcode) && walks(*it, address, &blocks))
                .collect()
        };
        let [loads, stores]: [Vec<_>; 2] = [accesses(Opcode::LOAD, 0), accesses(Opcode::STORE, 1)];
        if prefetches && loads.len() <= MOST_PREFETCHES {
            loads.iter().for_each(|&load| prefetch_next_line(module, load));
        }
        if !loads.is_empty() || !stores.is_empty() {
            let weight = if loads.len() > MOST_PREFETCHES { loads.len() as u32 / 2 } else { 1 };
            for latch in flow.latches(header) {
                count_iteration(module, flow.blocks[latch], flow.blocks[header], weight);
            }
        }
        done.extend(body);
    }
}

/// Whether an access goes to global memory, at an address that the loop computes.
fn walks<'m>(access: Instruction<'m>, operand: usize, blocks: &HashSet<Block<'m>>) -> bool {
    let address = access.operands()[operand];
    matches!(address.ty().kind(), TypeKind::Pointer(0 | 1))
        && address.as_instruction().is_some_and(|it| blocks.contains(&it.block()))
}

/// The next few threads will want it, and the processor cannot follow so many strides.
fn prefetch_next_line<'m>(module: &'m Module<'m>, load: Instruction<'m>) {
    let b = Builder::before(module, load);
    let line = b.offset(load.operands()[0], b.i64(LINE_BYTES));
    let [read, keep, data] = [0, 3, 1].map(|it| b.i32(it));
    b.intrinsic("llvm.prefetch", &[line.ty()], &[line, read, keep, data]);
}

fn count_iteration<'m>(module: &'m Module<'m>, latch: Block<'m>, header: Block<'m>, weight: u32) {
    let branch = latch.terminator();
    let b = Builder::before(module, branch);
    // A thread that leaves after one iteration, as most do, should not count it.
    let repeats = match (&branch.operands()[..], &latch.successors()[..]) {
        (&[condition, _, _], &[then, _]) if branch.is(Opcode::BR) => {
            b.with_constant(Opcode::XOR, condition, (then != header).into())
        }
        _ => module.integer_type(1).integer(1),
    };
    emit::count_down(&b, repeats, weight, register!(iterations), services::TURN);
}
