//! Makes the threads of a kernel take turns in its long loops.
//!
//! On a GPU, neighbouring threads use neighbouring addresses, and each strides far. Run to its end,
//! a thread would use a sliver of each cache line, which would be gone before its neighbour came.

use std::collections::HashSet;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Block, Builder, Flow, Instruction, Opcode, TypeKind, Value};

use super::emit::{self, register};
use super::kernels::KernelFacts;
use super::lookahead::{Copies, Lookahead};
use super::split;
use crate::run::TURN_LENGTH;
use crate::services;

const LINE_BYTES: u64 = 64;
/// A loop with more reads than this has enough of them under way without help. Its turns are shorter, so
/// that the lines of one are still in the first cache for the next thread.
const MOST_PREFETCHES: usize = 6;
/// What an iteration counts for in a loop that prefetches for its next turn. Strides are mostly multiples
/// of a large power of two, so the lines of two longer turns would push each other out of the first cache.
const SHORT_WEIGHT: u32 = 4;
/// The iterations in such a turn.
const SHORT_TURN: u32 = TURN_LENGTH as u32 / SHORT_WEIGHT + 1;

pub fn insert(module: &Module<'_>, kernels: &[KernelFacts]) {
    kernels.iter().for_each(|kernel| instrument(module, kernel));
}

/// Only outermost loops are changed, which keeps the cost out of hot inner ones.
fn instrument<'m>(module: &'m Module<'m>, kernel: &KernelFacts) {
    let (flow, mut done) = (Flow::of(kernel.function(module)), HashSet::new());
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
        if !loads.is_empty() || !stores.is_empty() {
            let lookahead = Lookahead { header: flow.blocks[header], blocks: &blocks };
            let mut weight = 1;
            // Only a split kernel can afford short turns, and a loop with stops has none to shorten.
            let may_look_ahead = kernel.is_split && !code.iter().any(|&it| split::is_stop(it));
            if loads.len() > MOST_PREFETCHES {
                weight = loads.len() as u32 / 2;
            } else if may_look_ahead && prefetch_next_turn(module, &lookahead, &loads, &stores) {
                weight = SHORT_WEIGHT;
            } else if kernel.synchronises {
                // By default the others get so many threads that none repeats its loop.
                loads.iter().for_each(|&load| prefetch_next_line(module, load));
            }
            // A split kernel's counts start afresh at each stop, so turns could hide that a loop polls.
            let polls = |it: &_| emit::service_of(*it).is_some_and(|it| it == services::YIELD);
            let count = match kernel.is_split && code.iter().any(polls) {
                true => (register!(polls), services::YIELD),
                false => (register!(iterations), services::TURN),
            };
            for latch in flow.latches(header) {
                count_iteration(module, flow.blocks[latch], flow.blocks[header], weight, count);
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

/// The processor cannot follow so many strides. Returns whether it could tell where the loads go.
fn prefetch_next_turn<'m>(
    module: &'m Module<'m>,
    lookahead: &Lookahead<'_, 'm>,
    loads: &[Instruction<'m>],
    stores: &[Instruction<'m>],
) -> bool {
    let (b, mut copies) = (Builder::before(module, lookahead.header.terminator()), Copies::new());
    let mut later = |address| lookahead.value(&b, (address, SHORT_TURN.into()), &mut copies);
    let read = Option::<Vec<_>>::from_iter(loads.iter().map(|it| later(it.operands()[0])));
    let Some(read) = read else { return false };
    let written = Vec::from_iter(stores.iter().filter_map(|it| later(it.operands()[1])));
    let mut done = HashSet::new();
    for address in read.into_iter().chain(written) {
        if done.insert(address) {
            prefetch(&b, address);
        }
    }
    true
}

/// The next few threads will want it.
fn prefetch_next_line<'m>(module: &'m Module<'m>, load: Instruction<'m>) {
    let b = Builder::before(module, load);
    prefetch(&b, b.offset(load.operands()[0], b.i64(LINE_BYTES)));
}

fn prefetch<'m>(b: &Builder<'m>, address: Value<'m>) {
    let [read, keep, data] = [0, 3, 1].map(|it| b.i32(it));
    b.intrinsic("llvm.prefetch", &[address.ty()], &[address, read, keep, data]);
}

fn count_iteration<'m>(
    module: &'m Module<'m>,
    latch: Block<'m>,
    header: Block<'m>,
    weight: u32,
    (register, service): (usize, &str),
) {
    let branch = latch.terminator();
    let b = Builder::before(module, branch);
    // A thread that leaves after one iteration, as most do, should not count it.
    let repeats = match (&branch.operands()[..], &latch.successors()[..]) {
        (&[condition, _, _], &[then, _]) if branch.is(Opcode::BR) => {
            b.with_constant(Opcode::XOR, condition, (then != header).into())
        }
        _ => module.integer_type(1).integer(1),
    };
    emit::count_down(&b, repeats, weight, register, service);
}
