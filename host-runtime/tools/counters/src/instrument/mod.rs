//! Cuts an image into segments, and makes each thread record those that it runs.

mod describe;
mod order;
mod recording;

use std::collections::HashSet;

use describe::Describer;
use ferry_jit::llvm::ir::{AttributeIndex, Flow, Function, Instruction, Opcode, Value};
use ferry_jit::llvm::{Module, OptLevel, TargetMachine};
use ferry_plugin_vgpu::Card;
use ferry_plugin_vgpu::events::{Probes, SiteKind};
use ferry_runtime::plugin::Result;

use crate::segments::{Code, Operand, Segment, SegmentId, Start};

/// Does what a card's code generator does to accesses: it joins neighbours into wider ones.
pub fn prepare(module: &mut Module<'_>, card: &Card) -> Result<()> {
    module.promote_locals()?;
    let machine = TargetMachine::new(&module.triple(), &card.processor, "", OptLevel::O2)?;
    module.run_passes("function(infer-address-spaces,load-store-vectorizer)", Some(&machine))
}

pub fn instrument(probes: &Probes<'_>) -> Code {
    let mut code = Code::default();
    for kernel in probes.module.definitions().into_iter().filter(|it| it.is_kernel()) {
        code.racing_kernels.extend(races(probes, kernel).then(|| kernel.name()));
        let is_unoptimised = kernel.has_attribute(AttributeIndex::Function, "optnone");
        code.unoptimised_kernels.extend(is_unoptimised.then(|| kernel.name()));
    }
    let mut describer = Describer::new(probes);
    for function in probes.module.definitions() {
        cut(probes, &mut describer, function, &mut code.segments);
    }
    probes.deal_chunks();
    (code.files, code.places) = describer.into_places();
    code
}

fn cut<'m>(
    probes: &Probes<'m>,
    describer: &mut Describer<'_, 'm>,
    function: Function<'m>,
    segments: &mut Vec<Segment>,
) {
    let flow = Flow::of(function);
    let (nest, mut ranges) = (order::Nest::of(&flow), vec![0..0; flow.blocks.len()]);
    for &block in &nest.order {
        let first = segments.len();
        for piece in describer.pieces(flow.blocks[block]) {
            let takes_turns = segments.len() == first && nest.last_of_loop[block].is_some();
            recording::insert(probes, &piece, SegmentId(segments.len() as u32), takes_turns);
            segments.push(piece.segment);
        }
        ranges[block] = first..segments.len();
    }
    segments[ranges[0].start].start = Start::Function;
    for (header, last) in nest.last_of_loop.iter().enumerate() {
        let Some(body) = last.map(|last| ranges[header].start..ranges[last].end) else { continue };
        let mut operands = segments[body.clone()].iter().flat_map(|it| &it.operands);
        let touches_memory = operands.any(|it| matches!(it, Operand::Access(..)));
        segments[body.start].start =
            Start::Loop { last: SegmentId(body.end as u32 - 1), touches_memory };
    }
}

/// Whether what a thread of `kernel` does can depend on which team came first: to an atomic, or to the heap.
fn races<'m>(probes: &Probes<'m>, kernel: Function<'m>) -> bool {
    let depends_on_order = |it: Instruction<'m>| {
        let is_atomic = probes.at(it).iter().any(|probe| {
            matches!(probe.site.kind, SiteKind::Access(access) if access.atomicity.is_some())
                && !probe.site.is_runtimes
        });
        is_atomic && it.is_used() || describe::is_allocation(it)
    };
    let (mut seen, mut pending) = (HashSet::from([kernel]), vec![kernel]);
    while let Some(function) = pending.pop() {
        for instruction in function.instructions() {
            // Any function that is named may be called, by whoever is handed its address.
            let named = instruction.operands().into_iter().filter_map(Value::as_function);
            pending.extend(named.filter(|&it| seen.insert(it)));
            if !instruction.is(Opcode::PHI) && depends_on_order(instruction) {
                return true;
            }
        }
    }
    false
}
