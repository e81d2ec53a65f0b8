//! Splits a kernel at its stops, so that each stretch between them is a loop over threads.
//!
//! ```text
//! for each thread:  go to its place ─▶ the kernel's own code ─▶ note the next stop ─▶ next thread
//! ```
//!
//! No code is copied, and nothing is assumed of which threads take which branch. [`spills`] keeps what a
//! thread needs after a stop. A kernel stays on fibers unless all its stops can be inlined.

use std::collections::HashSet;
use std::mem::offset_of;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{
    AttributeIndex, Block, Builder, Comparison, Flow, Function, Instruction, Layout, Opcode, Type,
    Value,
};
use ferry_plugin::Result;

use super::call_graph::CallGraph;
use super::emit::{self, register};
use super::kernels::KernelFacts;
use super::spills::{self, Arrays};
use super::{entry, positions};
use crate::manifest::PREFIX;
use crate::registers::ThreadId;
use crate::run::{BARRIERS, TURN_LENGTH};
use crate::services;
use crate::stops::{Contexts, Kind, MOST_LOOPS, ROWS, Stop};

const STOPS: [&str; 7] = [
    services::BARRIER,
    services::COUNTED_BARRIER,
    services::WARP,
    services::CONVERGE,
    services::YIELD,
    services::TURN,
    services::EXIT,
];

/// Inlining may make a kernel this large, in instructions, before it costs more time than it saves.
const MOST_INSTRUCTIONS: usize = 30_000;
/// The most local memory of one thread.
const MOST_LOCAL_BYTES: u64 = 64 << 10;

/// Calls of these stand for the running thread's index and for a stop, until the loop is built.
const THREAD: &str = "vgpu.thread";
const SUSPEND: &str = "vgpu.suspend";

/// Marks the kernels to split, and inlines their stops.
pub fn choose(module: &mut Module<'_>, gpu: &Layout, kernels: &mut [KernelFacts]) -> Result<()> {
    let (graph, layout) = (CallGraph::of(module, kernels), module.layout());
    let stopping = graph.reaching(STOPS.into_iter().filter_map(|it| emit::thunk(module, it)));
    for kernel in kernels.iter_mut().filter(|it| it.synchronises && !it.needs_stacks) {
        let (mut pending, mut size) = (vec![kernel.function(module)], Size::default());
        let mut inlined = HashSet::new();
        while let Some(function) = pending.pop().filter(|_| size.fits()) {
            size.add(function, &layout);
            let callees = function.instructions().into_iter().flat_map(|it| graph.targets(it));
            for callee in callees.filter(|it| stopping.contains(it) && !emit::is_thunk(*it)) {
                size.is_unknown |= inlined.insert(callee) && !graph.can_inline(callee);
                pending.push(callee);
            }
        }
        kernel.is_split = size.fits();
        for function in inlined.into_iter().filter(|_| kernel.is_split) {
            function.remove_attribute(AttributeIndex::Function, "noinline");
            function.add_attribute(AttributeIndex::Function, "alwaysinline", 0);
            function
                .calls()
                .iter()
                .for_each(|it| it.remove_attribute(AttributeIndex::Function, "noinline"));
        }
    }
    if !kernels.iter().any(|it| it.is_split) {
        return Ok(());
    }
    module.run_passes("always-inline", None)?;
    // LLVM declines to inline a few kinds of function.
    let graph = CallGraph::of(module, kernels);
    let stopping = graph.reaching(STOPS.into_iter().filter_map(|it| emit::thunk(module, it)));
    for kernel in kernels.iter_mut().filter(|it| it.is_split) {
        let function = kernel.function(module);
        let mut callees = function.instructions().into_iter().flat_map(|it| graph.targets(it));
        kernel.is_split = callees.all(|it| emit::is_thunk(it) || !stopping.contains(&it))
            && depth(function) <= MOST_LOOPS;
        if kernel.is_split {
            let b = Builder::at_start(module, function.blocks()[0]);
            for (to, from, bytes) in entry::separate_arguments(&b, gpu, function) {
                b.copy(to, from, b.i64(bytes));
            }
        }
    }
    module.run_passes("function(sroa<preserve-cfg>)", None)
}

/// What a kernel will amount to.
#[derive(Default)]
struct Size {
    instructions: usize,
    local_bytes: u64,
    is_unknown: bool,
}

impl Size {
    fn add(&mut self, function: Function<'_>, layout: &Layout) {
        let (code, entry) = (function.instructions(), function.blocks()[0]);
        self.instructions += code.len();
        self.is_unknown |= function.has_attribute(AttributeIndex::Function, "optnone");
        for local in code.into_iter().filter(|it| it.is(Opcode::ALLOCA)) {
            match spills::local_bytes(local, layout).filter(|_| local.block() == entry) {
                Some(bytes) => self.local_bytes = self.local_bytes.saturating_add(bytes),
                None => self.is_unknown = true,
            }
        }
    }

    fn fits(&self) -> bool {
        !self.is_unknown
            && self.instructions <= MOST_INSTRUCTIONS
            && self.local_bytes <= MOST_LOCAL_BYTES
    }
}

/// Replaces each wait of a split kernel by code that notes it, and that ends a block with [`SUSPEND`].
pub fn mark_stops(
    module: &mut Module<'_>,
    kernels: &[KernelFacts],
    has_meetings: bool,
) -> Result<()> {
    kernels.iter().filter(|it| it.is_split).for_each(|it| mark_stops_of(module, it, has_meetings));
    module.run_passes("always-inline", None)
}

/// Whether a thread may give way at `instruction`.
pub fn is_stop(instruction: Instruction<'_>) -> bool {
    kind_of(instruction).is_some()
}

/// What `call` waits for, if anything.
fn kind_of(call: Instruction<'_>) -> Option<Kind> {
    Some(match emit::service_of(call)?.as_str() {
        services::BARRIER if call.is_used() => Kind::Vote,
        services::BARRIER => Kind::Barrier,
        services::COUNTED_BARRIER => Kind::Counted,
        services::WARP => Kind::Masked,
        services::CONVERGE => Kind::Converge,
        services::YIELD => Kind::Poll,
        services::TURN => Kind::Turn,
        services::EXIT => Kind::End,
        _ => return None,
    })
}

/// Places are numbered in program order, and a loop gets the odd number before its first.
fn mark_stops_of<'m>(module: &'m Module<'m>, kernel: &KernelFacts, has_meetings: bool) {
    let flow = Flow::of(kernel.function(module));
    let stops_in = |block: &Block<'m>| {
        Vec::from_iter(block.instructions().into_iter().filter_map(|it| Some((it, kind_of(it)?))))
    };
    let stops = Vec::from_iter(flow.blocks.iter().map(stops_in));
    let has_position =
        |it: &(_, Kind)| kernel.tracks_position && matches!(it.1, Kind::Converge | Kind::Poll);
    let (mut place, mut depths) = (0, vec![0; stops.len()]);
    for (index, calls) in stops.iter().enumerate() {
        let body = flow.loop_at(index);
        if body.iter().any(|&block| stops[block].iter().any(has_position)) {
            let (b, key) =
                positions::count_iterations(module, &flow, index, u64::from(place + 1) << 32);
            let array = offset_of!(Contexts, loops) + depths[index] * size_of::<[u64; ROWS]>();
            b.store(key, element(&b, b.call_named(THREAD, key.ty(), &[]), array, key.ty()));
            body.into_iter().for_each(|block| depths[block] += 1);
        }
        for &(call, kind) in calls {
            place += 2;
            let b = Builder::before(module, call);
            if has_meetings && kind.is_meeting() {
                keep_site(&b);
            }
            let depth = if has_position(&(call, kind)) { depths[index] } else { 0 };
            let arguments = [call.arguments(), vec![b.i32(depth as u32), b.i32(place)]].concat();
            call.replace_with(b.call_helper(
                &format!("{PREFIX}stop.{kind:?}"),
                call.ty(),
                &arguments,
                |helper, b| {
                    helper.add_attribute(AttributeIndex::Function, "alwaysinline", 0);
                    define_stop(b, helper, kind);
                },
            ));
        }
    }
}

/// How deep the loops of `function` nest.
fn depth(function: Function<'_>) -> usize {
    let flow = Flow::of(function);
    let mut depths = vec![0; flow.blocks.len()];
    (0..depths.len()).flat_map(|it| flow.loop_at(it)).for_each(|block| depths[block] += 1);
    depths.into_iter().max().unwrap_or(0)
}

/// The running thread's element of the array at `offset` in the contexts.
fn element<'m>(b: &Builder<'m>, thread: Value<'m>, offset: usize, ty: Type<'m>) -> Value<'m> {
    let array = b.offset(emit::read_pointer(b, register!(contexts)), b.i64(offset as u64));
    b.element(ty, array, &[thread])
}

/// Moves the site of the running thread's meeting from the register, which all threads share.
fn keep_site(b: &Builder<'_>) {
    let site = emit::read(b, register!(meeting_site), 32);
    let thread = b.call_named(THREAD, b.module.integer_type(64), &[]);
    b.store(site, element(b, thread, offset_of!(Contexts, sites), site.ty()));
    emit::write(b, register!(meeting_site), b.i32(0));
}

/// The parameters of `helper` are those of the service, and then the depth of loops and the place.
fn define_stop<'m>(b: &Builder<'m>, helper: Function<'m>, kind: Kind) {
    let (word, mut arguments) = (b.module.integer_type(64), helper.parameters());
    let [depth, place] = arguments.split_off(arguments.len() - 2)[..] else { return };
    let thread = b.call_named(THREAD, word, &[]);
    let put = |offset, value: Value<'m>| _ = b.store(value, element(b, thread, offset, value.ty()));
    let refuse =
        |is_wrong, service| b.when(is_wrong, || _ = emit::call(b, service, word, &arguments));
    let (zero, mut number) = (b.i32(0), b.i32(kind as u32));
    let [detail, wanted] = match (kind, &arguments[..]) {
        (Kind::Barrier | Kind::Vote, &[barrier, threads, passes, predicate]) => {
            refuse(
                b.compare(Comparison::BelowOrEqual, b.i32(BARRIERS as u32), barrier),
                services::BARRIER,
            );
            number = b.select(
                b.compare(Comparison::Equal, passes, zero),
                number,
                b.i32(Kind::Arrival as u32),
            );
            if kind == Kind::Vote {
                put(offset_of!(Contexts, values), b.resize(predicate, word));
            }
            [barrier, threads]
        }
        (Kind::Counted, &[weight]) => [zero, weight],
        (_, &[operation, value, lane, ref mask @ ..]) => {
            mask.iter().for_each(|&it| {
                refuse(b.compare(Comparison::Equal, it, word.zero()), services::WARP)
            });
            put(offset_of!(Contexts, values), value);
            put(offset_of!(Contexts, operands), b.resize(lane, b.module.integer_type(8)));
            [operation, mask.first().copied().unwrap_or(depth)]
        }
        _ => [zero, depth],
    };
    let fields = [
        (place, offset_of!(Stop, place)),
        (number, offset_of!(Stop, kind)),
        (detail, offset_of!(Stop, detail)),
        (wanted, offset_of!(Stop, wanted)),
    ];
    let stop = fields.into_iter().fold(word.zero(), |all, (value, offset)| {
        b.binary(
            Opcode::OR,
            all,
            b.with_constant(Opcode::SHL, b.resize(value, word), 8 * offset as u64),
        )
    });
    put(offset_of!(Contexts, stops), stop);
    b.when(b.call_named(SUSPEND, b.module.integer_type(1), &[place]), || {});
    let result = || b.load(word, element(b, thread, offset_of!(Contexts, results), word)).value();
    b.ret((helper.result_type() == word).then(result));
}

/// Builds the loop, and returns the bytes of its contexts.
pub fn loop_over_threads<'m>(module: &'m Module<'m>, kernel: &KernelFacts) -> usize {
    let (function, word) = (kernel.function(module), module.integer_type(64));
    let (code, body) = (function.instructions(), function.blocks()[0]);
    let [start, header, latch] = [(); 3].map(|()| function.append_block());
    start.move_before(body);
    header.move_before(body);

    let b = Builder::at_end(module, start);
    let counts = [register!(polls), register!(iterations)];
    let counts = counts.map(|register| (register, b.alloca(module.integer_type(32)).value()));
    let contexts = emit::read_pointer(&b, register!(contexts));
    let first = emit::read_pointer(&b, register!(first_thread));
    let index = b.offset(first, b.i64(offset_of!(ThreadId, index) as u64));
    let first_index = b.resize(b.load(module.integer_type(16), index).value(), word);
    b.jump(header);

    b.move_to_end(header);
    let pointer = b.phi(module.pointer_type(0));
    // With no seed threads are in order, and counting them spares the jump a wait for one more load.
    let index = b.phi(word);
    let thread = index.value();
    emit::write(&b, register!(thread), b.load(word, pointer.value()).value());
    let stop =
        b.element(word, b.offset(contexts, b.i64(offset_of!(Contexts, stops) as u64)), &[thread]);
    // Each turn is a whole one, so the counts need no memory.
    for (register, local) in counts {
        b.store(b.i32(TURN_LENGTH as u32), local);
        let address = emit::register_address(&b, register);
        for access in code.iter().filter(|it| it.is(Opcode::LOAD) || it.is(Opcode::STORE)) {
            let index = access.operands().iter().position(|&it| it == address);
            index.inspect(|&index| access.set_operand(index, local));
        }
    }

    let (mut places, mut resumptions) = (vec![body], Vec::new());
    for &instruction in &code {
        let name = instruction.callee().map(Value::name).unwrap_or_default();
        if name == THREAD {
            instruction.replace_uses_with(thread);
        } else if name == SUSPEND {
            let (block, place) = (instruction.block(), instruction.arguments()[0].as_integer());
            let (resumed, locate) = (block.successors()[0], function.append_block());
            let place = place.expect("the helper is inlined") as usize;
            places.resize(places.len().max(place + 1), latch);
            places[place - 1..=place].copy_from_slice(&[locate, resumed]);
            resumptions.push((block, resumed));
            let b = Builder::at_end(module, locate);
            b.locate_at(Some(instruction));
            emit::signal(&b, services::LOCATE);
            b.jump(latch);
            block.terminator().erase();
            Builder::at_end(module, block).jump(latch);
        } else if instruction.is(Opcode::RET) {
            let b = Builder::before(module, instruction);
            b.store(b.i64(Stop { kind: Kind::End, ..Stop::START }.word()), stop);
            b.jump(latch);
        }
    }
    emit::mark_rare(module, services::LOCATE);
    emit::keep_calls_apart(module, services::LOCATE);
    b.jump_to_one_of(b.load(module.integer_type(16), stop).value(), &places);
    pointer.add_incoming(first, start);
    index.add_incoming(first_index, start);
    b.move_to_end(latch);
    index.add_incoming(b.with_constant(Opcode::ADD, thread, 1), latch);
    entry::close_loop(&b, pointer);

    // Locals become part of the contexts, and have no lifetime there.
    let is_spent = |it: &Instruction<'m>| {
        let name = it.callee().map(Value::name).unwrap_or_default();
        it.block() != b.block() && it.is(Opcode::RET)
            || name == THREAD
            || name == SUSPEND
            || name.starts_with("llvm.lifetime.")
    };
    function.instructions().into_iter().filter(is_spent).for_each(Instruction::erase);
    let arrays = Arrays {
        contexts,
        thread,
        threads: kernel.max_threads.into(),
        end: size_of::<Contexts>() as u64,
    };
    spills::keep(module, body, &resumptions, arrays) as usize
}
