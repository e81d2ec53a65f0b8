//! Gives each kernel an entry point that unpacks its arguments, and a loop over threads.
//!
//! The loop is built into the kernel itself, so that its code keeps its debug information and the
//! optimiser can lift out what is the same for all threads.

use std::ops::Range;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{
    AttributeIndex, Builder, Comparison, Function, Instruction, Layout, Opcode, TypeKind, Value,
};

use super::call_graph::CallGraph;
use super::emit::{self, register};
use super::exports::Exports;
use super::kernels::KernelFacts;
use super::{retarget, split};
use crate::manifest::KernelEntry;
use crate::registers::{ADDRESS_SPACE, Registers, ThreadId};

/// Returns the slot of each entry point, and the bytes of arguments that it reads.
pub fn add_all(
    module: &Module<'_>,
    layout: &Layout,
    kernels: &mut [KernelFacts],
    exports: &mut Exports,
) -> Vec<(usize, u64)> {
    let synchronising = CallGraph::of(module, kernels).synchronising(module);
    let add = |kernel: &mut KernelFacts| {
        let function = kernel.function(module);
        kernel.synchronises = synchronising.contains(&function);
        let (entry, argument_bytes) = add_entry_point(module, layout, function, kernel.id);
        (exports.add(*entry), argument_bytes)
    };
    kernels.iter_mut().map(add).collect()
}

pub fn add_loops(
    module: &Module<'_>,
    layout: &Layout,
    kernels: &[KernelFacts],
    entries: Vec<(usize, u64)>,
) -> Vec<KernelEntry> {
    let add = |(kernel, (slot, argument_bytes)): (&KernelFacts, (usize, u64))| {
        let function = kernel.function(module);
        let context_bytes = kernel.is_split.then(|| split::loop_over_threads(module, kernel));
        if !kernel.is_split {
            loop_over_threads(module, layout, function, kernel.tracks_position);
        }
        function.remove_attribute(AttributeIndex::Function, "noreturn");
        KernelEntry {
            name: kernel.name.clone(),
            slot,
            argument_bytes: argument_bytes as usize,
            max_threads: kernel.max_threads,
            shared_bytes: kernel.shared_bytes,
            synchronises: kernel.synchronises,
            tracks_position: kernel.tracks_position,
            context_bytes,
        }
    };
    kernels.iter().zip(entries).map(add).collect()
}

/// Returns the entry point, and the bytes of arguments that it reads.
fn add_entry_point<'m>(
    module: &'m Module<'m>,
    layout: &Layout,
    kernel: Function<'m>,
    id: u32,
) -> (Function<'m>, u64) {
    let ty = module.void_type().function(&[module.pointer_type(0)]);
    let (entry, b) = emit::helper(module, &format!("entry.{}", kernel.name()), ty);
    retarget::prepare_for_host(entry);
    // The kernel has yet to get its loop.
    kernel.remove_attribute(AttributeIndex::Function, "alwaysinline");
    let places = layout.parameters(kernel);
    let unpack = |(index, parameter): (usize, Value<'m>)| {
        let address = b.offset(entry.parameters()[0], b.i64(places[index].start));
        if layout.passed_in_memory(kernel, index).is_some() {
            return b.resize(address, parameter.ty());
        }
        let value = b.load(parameter.ty(), address);
        value.set_alignment(1);
        value.value()
    };
    let arguments: Vec<_> = kernel.parameters().into_iter().enumerate().map(unpack).collect();
    emit::write(&b, register!(kernel_id), b.i32(id));
    b.call(kernel, &arguments);
    b.ret(None);
    (entry, places.last().map_or(0, |it| it.end))
}

fn loop_over_threads<'m>(
    module: &'m Module<'m>,
    layout: &Layout,
    kernel: Function<'m>,
    tracks_position: bool,
) {
    let (pointer, instructions, body) =
        (module.pointer_type(0), kernel.instructions(), kernel.blocks()[0]);
    let [start, header, latch] = [(); 3].map(|()| kernel.append_block());
    start.move_before(body);
    header.move_before(body);

    let b = Builder::at_end(module, start);
    let (fixed, dynamic): (Vec<Instruction<'_>>, Vec<_>) = instructions
        .iter()
        .filter(|it| it.is(Opcode::ALLOCA))
        .partition(|it| it.block() == body && it.operands()[0].as_integer().is_some());
    fixed.into_iter().for_each(|alloca| b.adopt(alloca));
    let copies = separate_arguments(&b, layout, kernel);
    let stack = (!dynamic.is_empty()).then(|| b.intrinsic("llvm.stacksave", &[pointer], &[]));
    let first = emit::read_pointer(&b, register!(first_thread));
    let reads = register_reads(&instructions, layout);
    lift_reads(&b, &reads, register!(kernel_id)..size_of::<Registers>(), None);
    b.jump(header);

    b.move_to_end(header);
    let thread = b.phi(pointer);
    emit::write(&b, register!(thread), b.load(module.integer_type(64), thread.value()).value());
    lift_reads(&b, &reads, register!(thread)..register!(first_thread), Some(thread.value()));
    if tracks_position {
        emit::write(&b, register!(position), pointer.zero());
    }
    copies.into_iter().for_each(|(to, from, bytes)| b.copy(to, from, b.i64(bytes)));
    b.jump(body);

    for ret in instructions.into_iter().filter(|it| it.is(Opcode::RET)) {
        Builder::before(module, ret).jump(latch);
        ret.erase();
    }
    b.move_to_end(latch);
    stack.inspect(|&stack| _ = b.intrinsic("llvm.stackrestore", &[pointer], &[stack]));
    thread.add_incoming(first, start);
    close_loop(&b, thread);
}

/// Goes on with the thread after `thread`, which is the `phi` of the loop's header, or returns.
pub fn close_loop<'m>(b: &Builder<'m>, thread: Instruction<'m>) {
    let next = b.offset(thread.value(), b.i64(size_of::<ThreadId>() as u64));
    let (last, end) =
        (emit::read_pointer(b, register!(last_thread)), thread.function().append_block());
    b.branch(b.compare(Comparison::Below, next, last), thread.block(), end);
    thread.add_incoming(next, b.block());
    b.move_to_end(end);
    b.ret(None);
}

/// The loads in `code` that read registers, each with its offset in them.
pub fn register_reads<'m>(
    code: &[Instruction<'m>],
    layout: &Layout,
) -> Vec<(Instruction<'m>, usize)> {
    let direct = |load: Instruction<'m>| {
        let address = load.is(Opcode::LOAD).then(|| load.operands()[0])?;
        if address.ty().kind() != TypeKind::Pointer(ADDRESS_SPACE) {
            return None;
        }
        // Offset zero is the null pointer, which has no operand.
        let offset = address.operands().first().map_or(Some(0), |it| it.as_integer());
        offset.map(|it| it as usize)
    };
    // AMDGPU code reads the description of its launch through a pointer.
    let indirect = |load: Instruction<'m>| {
        let origin = layout.origin(load.operands()[0]);
        direct(origin.base.as_instruction()?).filter(|&it| it == register!(this))?;
        usize::try_from(origin.offset?).ok()
    };
    let loads = code.iter().copied().filter(|it| it.is(Opcode::LOAD));
    loads.filter_map(|load| Some((load, direct(load).or_else(|| indirect(load))?))).collect()
}

/// Moves the `reads` of these registers to `b`, since LLVM cannot know that nothing later changes
/// them. With `copy`, they read the same bytes from there.
fn lift_reads<'m>(
    b: &Builder<'m>,
    reads: &[(Instruction<'m>, usize)],
    registers: Range<usize>,
    copy: Option<Value<'m>>,
) {
    for &(load, offset) in reads.iter().filter(|(_, offset)| registers.contains(offset)) {
        let address = match copy {
            Some(copy) => b.offset(copy, b.i64((offset - registers.start) as u64)),
            None => emit::register_address(b, offset),
        };
        let lifted = b.load(load.ty(), address);
        lifted.set_alignment(load.alignment());
        load.replace_uses_with(lifted.value());
    }
}

/// Gives each thread its own copy of a `byval` argument. Returns what to copy: to, from and bytes.
pub fn separate_arguments<'m>(
    b: &Builder<'m>,
    layout: &Layout,
    kernel: Function<'m>,
) -> Vec<(Value<'m>, Value<'m>, u64)> {
    let separate = |(index, parameter): (usize, Value<'m>)| {
        let place = AttributeIndex::Parameter(index);
        let in_memory = layout.passed_in_memory(kernel, index);
        let is_copy = kernel.has_attribute(place, "byval");
        // What held for one thread need not hold across them.
        for name in ["byval", "byref", "noalias", "inreg", "writeonly", "readnone", "initializes"] {
            kernel.remove_attribute(place, name);
        }
        let (ty, alignment) = in_memory.filter(|_| is_copy)?;
        let copy = b.alloca(ty);
        copy.set_alignment(alignment);
        parameter.replace_uses_with(b.resize(copy.value(), parameter.ty()));
        Some((copy.value(), parameter, layout.size(ty)))
    };
    kernel.parameters().into_iter().enumerate().filter_map(separate).collect()
}
