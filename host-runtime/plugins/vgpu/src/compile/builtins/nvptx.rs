//! The `llvm.nvvm.*` intrinsics, as the PTX manual defines their instructions.

use ferry_jit::llvm::ir::{AtomicOperation, Comparison, Opcode, TypeKind, Value};

use super::{Body, axis, integers, maths, rounding};
use crate::compile::emit::{self, register};
use crate::run::Operation;
use crate::services;

pub fn lower<'m>(b: &Body<'m>, name: &str) -> Option<Value<'m>> {
    let words: Vec<_> = name.split('.').collect();
    Some(match words[..] {
        ["read", "ptx", "sreg", ref register @ ..] => special_register(b, register)?,
        ["barrier", "cta", ref rest @ ..] => barrier(b, rest)?,
        ["bar", "warp", "sync"] => b.members(Some(b.argument(0)?)),
        ["activemask"] => b.members(None),
        ["shfl", "sync", mode, _] => shuffle(b, mode, Some(b.argument(0)?), &b.arguments[1..])?,
        ["shfl", mode, _] => shuffle(b, mode, None, &b.arguments)?,
        ["vote", mode, "sync"] => vote(b, mode, Some(b.argument(0)?), b.argument(1)?)?,
        ["vote", mode] => vote(b, mode, None, b.argument(0)?)?,
        ["match", "any", ..] => b.combine(b.argument(0), Operation::MatchAny, b.argument(1)?),
        ["match", "all", ..] => {
            let lanes = b.combine(b.argument(0), Operation::MatchAll, b.argument(1)?);
            b.assemble(b.result, &[b.int(lanes, 32), b.is_set(lanes)])
        }
        ["redux", "sync", operation] => b.reduce(b.argument(1), operation, b.argument(0)?)?,
        ["elect", "sync"] => {
            let leader = b.int(b.combine(b.argument(0), Operation::First, b.lane()), 32);
            b.assemble(b.result, &[leader, b.compare(Comparison::Equal, leader, b.lane())])
        }
        ["membar", "cta"] => {
            b.fence().limit_to_thread();
            b.nothing()
        }
        ["membar" | "fence", ..] => b.fence().value(),
        ["nanosleep"] => emit::signal(b, services::YIELD),
        ["exit"] => emit::signal(b, services::EXIT),
        ["isspacep", "shared", ..] => b.lies_in(b.argument(0)?, register!(shared)),
        ["isspacep", "local"] => b.lies_in(b.argument(0)?, register!(stack)),
        ["isspacep", "global"] => {
            let pointer = b.argument(0)?;
            let [shared, stack] =
                [register!(shared), register!(stack)].map(|it| b.lies_in(pointer, it));
            b.is_clear(b.binary(Opcode::OR, shared, stack))
        }
        ["atomic", operation, "gen", sort, ..] => atomic(b, operation, sort)?,
        ["ldu", "global", ..] => {
            let value = b.load(b.result, b.argument(0)?);
            value.set_alignment(1);
            value.value()
        }
        ["prefetch" | "prefetchu" | "pm" | "griddepcontrol" | "setmaxnreg", ..] => b.nothing(),
        ["move", ..] => b.argument(0)?,
        ["reflect"] => return None,
        _ => arithmetic(b, &words)?,
    })
}

fn special_register<'m>(b: &Body<'m>, name: &[&str]) -> Option<Value<'m>> {
    let below = || b.with_constant(Opcode::SUB, b.lane_bit(), 1);
    let up_to = || b.binary(Opcode::OR, below(), b.lane_bit());
    let not = |mask| b.with_constant(Opcode::XOR, mask, !0);
    let dynamic_shared = || emit::read(b, register!(dynamic_shared_bytes), 32);
    Some(match *name {
        ["tid", along] => b.thread_id(axis(along)?),
        ["ntid", along] => b.extent(register!(threads), axis(along)?),
        // Without clusters, each team is one.
        ["ctaid" | "clusterid", along] => b.extent(register!(team), axis(along)?),
        ["nctaid" | "nclusterid", along] => b.extent(register!(teams), axis(along)?),
        ["cluster", "ctaid" | "ctarank", ..] => b.i32(0),
        ["cluster", "nctaid" | "nctarank", ..] => b.i32(1),
        ["warpsize"] => b.i32(32),
        ["laneid"] => b.lane(),
        ["warpid"] => b.warp(),
        ["nwarpid"] => b.i32(64),
        ["smid"] => emit::read(b, register!(core), 32),
        ["nsmid"] => emit::read(b, register!(cores), 32),
        ["lanemask", "eq"] => b.lane_bit(),
        ["lanemask", "lt"] => below(),
        ["lanemask", "le"] => up_to(),
        ["lanemask", "ge"] => not(below()),
        ["lanemask", "gt"] => not(up_to()),
        ["clock" | "clock64" | "globaltimer", ..] => b.clock(),
        ["dynamic_smem_size"] => dynamic_shared(),
        ["total_smem_size" | "aggr_smem_size"] => b.binary(
            Opcode::ADD,
            emit::read(b, register!(static_shared_bytes), 32),
            dynamic_shared(),
        ),
        _ => return None,
    })
}

fn barrier<'m>(b: &Body<'m>, words: &[&str]) -> Option<Value<'m>> {
    let threads = if words.last() == Some(&"count") { b.argument(1)? } else { b.i32(0) };
    let ["red", operation, ..] = *words else {
        return Some(b.barrier(b.argument(0)?, threads, words[0] == "arrive", b.i32(0)));
    };
    let tally = b.barrier(b.argument(0)?, threads, false, *b.arguments.last()?);
    let (votes, voters) = (b.int(tally, 32), b.int(b.with_constant(Opcode::LSHR, tally, 32), 32));
    Some(match operation {
        "popc" => votes,
        "and" => b.compare(Comparison::Equal, votes, voters),
        "or" => b.is_set(votes),
        _ => return None,
    })
}

/// The last argument packs the highest lane of a segment, and the mask that tells segments apart.
fn shuffle<'m>(
    b: &Body<'m>,
    mode: &str,
    mask: Option<Value<'m>>,
    arguments: &[Value<'m>],
) -> Option<Value<'m>> {
    let [value, operand, control] = *arguments else { return None };
    let field = |value, shift| {
        b.with_constant(Opcode::AND, b.with_constant(Opcode::LSHR, value, shift), 31)
    };
    let (lane, operand, segment) = (b.lane(), field(operand, 0), field(control, 8));
    let within_segment = |offset| {
        let offset = b.binary(Opcode::AND, offset, b.with_constant(Opcode::XOR, segment, !0));
        b.binary(Opcode::OR, b.binary(Opcode::AND, lane, segment), offset)
    };
    let source = match mode {
        "up" => b.binary(Opcode::SUB, lane, operand),
        "down" => b.binary(Opcode::ADD, lane, operand),
        "bfly" => b.binary(Opcode::XOR, lane, operand),
        "idx" => within_segment(operand),
        _ => return None,
    };
    let bound = within_segment(field(control, 0));
    let [low, high] = if mode == "up" { [bound, source] } else { [source, bound] };
    let in_range = b.compare(Comparison::LessOrEqual, low, high);
    let bits = b.exchange(mask, Operation::Shuffle, value, b.select(in_range, source, lane));
    let value = b.convert(bits, value.ty());
    let has_predicate = b.result.kind() == TypeKind::Structure;
    Some(if has_predicate { b.assemble(b.result, &[value, in_range]) } else { value })
}

fn vote<'m>(
    b: &Body<'m>,
    mode: &str,
    mask: Option<Value<'m>>,
    vote: Value<'m>,
) -> Option<Value<'m>> {
    Some(match mode {
        "ballot" => b.combine(mask, Operation::Ballot, vote),
        "any" => b.combine(mask, Operation::Or, vote),
        "all" => b.combine(mask, Operation::And, vote),
        "uni" => b.is_set(b.combine(mask, Operation::MatchAll, vote)),
        _ => return None,
    })
}

fn atomic<'m>(b: &Body<'m>, operation: &str, sort: &str) -> Option<Value<'m>> {
    let (address, value) = (b.argument(0)?, b.argument(1)?);
    let operation = match (operation, sort) {
        ("cas", _) => {
            return Some(b.extract(b.compare_exchange(address, value, b.argument(2)?), 0));
        }
        ("add", "f") => AtomicOperation::FloatAdd,
        ("add", _) => AtomicOperation::Add,
        ("exch", _) => AtomicOperation::Exchange,
        ("and", _) => AtomicOperation::And,
        ("or", _) => AtomicOperation::Or,
        ("xor", _) => AtomicOperation::Xor,
        ("max", _) => AtomicOperation::Max,
        ("min", _) => AtomicOperation::Min,
        ("inc", _) => AtomicOperation::WrappingIncrement,
        ("dec", _) => AtomicOperation::WrappingDecrement,
        _ => return None,
    };
    Some(b.atomic(operation, address, value))
}

/// Approximate instructions are exact here, and none flushes subnormal numbers to zero.
fn arithmetic<'m>(b: &Body<'m>, words: &[&str]) -> Option<Value<'m>> {
    let is_known = |word: &&str| {
        let plain = ["approx", "full", "ftz", "sat", "f", "d", "f16", "f32", "f64"];
        plain.contains(word) || rounding::Mode::of_instruction(word).is_some()
    };
    let name = match *words {
        ["mulhi", "i" | "s" | "ll"] => "mulhi",
        ["mulhi", _] => "umulhi",
        ["mul24", "i"] => "mul24",
        ["mul24", _] => "umul24",
        ["sad", "i" | "s" | "ll"] => "sad",
        ["sad", _] => "usad",
        ["fns"] => return integers::find_set_bit(b),
        ["prmt"] => return integers::permute_bytes(b, true),
        ["d2i", "hi"] => "double2hiint",
        ["d2i", "lo"] => "double2loint",
        ["lohi", "i2d"] => return Some(integers::join(b, b.argument(1)?, b.argument(0)?)),
        [name, ref modifiers @ ..] if modifiers.iter().all(is_known) => {
            let value = match modifiers.iter().find_map(|it| rounding::Mode::of_instruction(it)) {
                Some(mode) => rounding::lower(b, name, mode)?,
                None => maths::function(b, instruction_function(name), &b.arguments)?,
            };
            return Some(if modifiers.contains(&"sat") {
                maths::saturate(b, value)
            } else {
                value
            });
        }
        _ => return None,
    };
    integers::lower(b, name)
}

fn instruction_function(instruction: &str) -> &str {
    match instruction {
        "ex2" => "exp2",
        "lg2" => "log2",
        "div" => "fdivide",
        // PTX rounds halves to even.
        "round" => "rint",
        same => same,
    }
}
