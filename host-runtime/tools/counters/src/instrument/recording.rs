//! The code with which a thread adds a segment to its trace.

use std::mem::offset_of;

use ferry_jit::llvm::ir::{AttributeIndex, Builder, Comparison, Opcode, TypeKind, Value};
use ferry_plugin_vgpu::Vendor;
use ferry_plugin_vgpu::events::{Probes, SYMBOL_PREFIX};
use ferry_runtime::abi::extension::marks::BLOCK_SIZE_DISTANCE;

use super::describe::{Piece, Word};
use crate::launch::{GROW, REPLAY};
use crate::segments::SegmentId;
use crate::trace::{TURN_WORDS, Trace};

/// If it `takes_turns`, a thread whose trace has grown long first lets the others catch up.
pub fn insert<'m>(probes: &Probes<'m>, piece: &Piece<'m>, id: SegmentId, takes_turns: bool) {
    let b = Builder::before(probes.module, piece.last);
    let (mut name, mut arguments) =
        (format!("counters.record.{takes_turns}."), vec![b.i64(id.0.into())]);
    for &word in &piece.words {
        let (letter, value) = match word {
            Word::Value(value) => ('v', widen(&b, value)),
            Word::MaybeLocal(pointer) => ('l', pointer),
            Word::SizeOf(block) => ('s', block),
        };
        name.push(letter);
        arguments.push(value);
    }
    b.call_helper(&name, probes.module.void_type(), &arguments, |helper, b| {
        helper.add_attribute(AttributeIndex::Function, "alwaysinline", 0);
        let traces = || b.load(b.module.pointer_type(0), probes.core_subscriber(b)).value();
        let is_counted = b.compare(Comparison::NotEqual, traces(), traces().ty().zero());
        b.when(is_counted, || {
            let field = |offset: usize| {
                let thread = b.resize(probes.thread(b), b.module.integer_type(64));
                let distance = b.with_constant(Opcode::MUL, thread, size_of::<Trace>() as u64);
                b.offset(traces(), b.with_constant(Opcode::ADD, distance, offset as u64))
            };
            if takes_turns {
                let written = b.load(b.module.integer_type(64), field(offset_of!(Trace, written)));
                b.when(
                    b.compare(Comparison::Below, b.i64(TURN_WORDS as u64), written.value()),
                    || {
                        probes.give_way(b);
                        hook(b, REPLAY, &[]);
                    },
                );
            }
            append(probes, b, &field, piece, &helper.parameters());
        });
        b.ret(None);
    });
}

/// An AMDGPU pointer to shared memory would become a mere offset as a number.
fn widen<'m>(b: &Builder<'m>, value: Value<'m>) -> Value<'m> {
    let number = b.module.integer_type(64);
    match value.ty().kind() {
        TypeKind::Pointer(_) => {
            b.cast(Opcode::PTR_TO_INT, b.resize(value, b.module.pointer_type(0)), number)
        }
        _ => b.resize(value, number),
    }
}

fn hook<'m>(b: &Builder<'m>, name: &str, arguments: &[Value<'m>]) {
    let name = format!("{SYMBOL_PREFIX}{name}");
    b.call_named(&name, b.module.void_type(), arguments);
    b.module.function(&name).inspect(|it| it.add_attribute(AttributeIndex::Function, "cold", 0));
}

/// `field` gives the address of a field of the thread's trace, and `values` start with the segment's number.
fn append<'m>(
    probes: &Probes<'m>,
    b: &Builder<'m>,
    field: &dyn Fn(usize) -> Value<'m>,
    piece: &Piece<'m>,
    values: &[Value<'m>],
) {
    let (number, pointer) = (b.module.integer_type(64), b.module.pointer_type(0));
    let read = |ty, offset| b.load(ty, field(offset)).value();
    let written = read(number, offset_of!(Trace, written));
    let end = b.with_constant(Opcode::ADD, written, values.len() as u64);
    let is_full = b.compare(Comparison::Below, read(number, offset_of!(Trace, capacity)), end);
    b.when(is_full, || hook(b, GROW, &[end]));
    let record = b.element(number, read(pointer, offset_of!(Trace, start)), &[written]);
    b.store(end, field(offset_of!(Trace, written)));
    b.store(values[0], record);
    for ((word, &value), position) in piece.words.iter().zip(&values[1..]).zip(1..) {
        let value = match word {
            Word::Value(_) => value,
            Word::MaybeLocal(_) => {
                let test = match probes.card.vendor {
                    Vendor::Nvidia => "llvm.nvvm.isspacep.local",
                    Vendor::Amd => "llvm.amdgcn.is.private",
                };
                b.select(b.intrinsic(test, &[], &[value]), number.zero(), widen(b, value))
            }
            Word::SizeOf(_) => {
                let is_null = b.compare(Comparison::Equal, value, pointer.zero());
                let noted = b.offset(value, b.i64((BLOCK_SIZE_DISTANCE as u64).wrapping_neg()));
                let size = b.load(number, b.select(is_null, record, noted)).value();
                b.select(is_null, number.zero(), size)
            }
        };
        b.store(value, b.element(number, record, &[b.i64(position)]));
    }
}
