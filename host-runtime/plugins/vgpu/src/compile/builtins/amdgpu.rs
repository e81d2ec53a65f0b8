//! The `llvm.amdgcn.*` intrinsics, and the parts of AMD's device library that are not maths.

use ferry_jit::llvm::ir::{Comparison, Opcode, TypeKind, Value};

use super::{Body, axis, integers, maths};
use crate::card::Card;
use crate::compile::emit::{self, register};
use crate::run::Operation;
use crate::services;

pub fn lower<'m>(b: &Body<'m>, name: &str) -> Option<Value<'m>> {
    let words: Vec<_> = name.split('.').collect();
    let inside_registers =
        |offset| b.offset(emit::read_pointer(b, register!(this)), b.i64(offset as u64));
    let lane_at = |address| b.with_constant(Opcode::LSHR, address, 2);
    Some(match words[..] {
        ["workitem", "id", along] => b.thread_id(axis(along)?),
        ["workgroup", "id", along] => b.extent(register!(team), axis(along)?),
        ["dispatch", "ptr"] => inside_registers(register!(dispatch_packet)),
        ["implicitarg", "ptr"] => inside_registers(register!(implicit_arguments)),
        ["kernarg", "segment", "ptr"] => emit::read_pointer(b, register!(arguments)),
        ["lds", "kernel", "id"] => emit::read(b, register!(kernel_id), 32),
        ["groupstaticsize"] => emit::read(b, register!(static_shared_bytes), 32),
        ["wavefrontsize"] => b.i32(b.card.warp_size),
        ["wave", "id"] | ["s", "get", "waveid", "in", "workgroup"] => b.warp(),
        ["mbcnt", half] => {
            let below = b.with_constant(Opcode::SUB, b.lane_bit(), 1);
            let below = b.with_constant(Opcode::LSHR, below, if half == "hi" { 32 } else { 0 });
            let counted = b.binary(Opcode::AND, b.int(below, 32), b.argument(0)?);
            b.binary(Opcode::ADD, b.llvm("ctpop", &[counted]), b.argument(1)?)
        }

        // Since gfx12 a barrier is a signal and then a wait.
        ["s", "barrier"] | ["s", "barrier", "wait"] => b.team_barrier(),
        ["s", "barrier", "signal"] => b.nothing(),
        ["wave", "barrier"] => b.members(None),
        ["ballot", _] => b.combine(None, Operation::Ballot, b.argument(0)?),
        ["icmp", ..] => {
            use Comparison::{Below, BelowOrEqual, Equal, Less, LessOrEqual, NotEqual};
            let [x, y, test] = b.exactly()?;
            // In the order of LLVM's numbers for them, from 32 on.
            let tests = [
                (Equal, x, y),
                (NotEqual, x, y),
                (Below, y, x),
                (BelowOrEqual, y, x),
                (Below, x, y),
                (BelowOrEqual, x, y),
                (Less, y, x),
                (LessOrEqual, y, x),
                (Less, x, y),
                (LessOrEqual, x, y),
            ];
            let choose = |other, ((how, x, y), number)| {
                b.select(b.compare(Equal, test, b.i32(number)), b.compare(how, x, y), other)
            };
            let vote = tests.into_iter().zip(32..).fold(b.is_clear(test), choose);
            b.combine(None, Operation::Ballot, vote)
        }
        ["inverse", "ballot", _] => {
            b.is_set(b.binary(Opcode::AND, b.int(b.argument(0)?, 64), b.lane_bit()))
        }
        ["readfirstlane", ..] => {
            in_words(b, b.argument(0)?, |it| b.combine(None, Operation::First, it))?
        }
        ["readlane", ..] | ["wave", "shuffle", ..] => read_lane(b, b.argument(0)?, b.argument(1)?)?,
        ["writelane", ..] => {
            let [value, lane, old] = b.exactly()?;
            b.select(b.compare(Comparison::Equal, lane, b.lane()), value, old)
        }
        ["ds", "bpermute"] => read_lane(b, b.argument(1)?, lane_at(b.argument(0)?))?,
        ["ds", "permute"] => {
            b.exchange(None, Operation::Send, b.argument(1)?, wrap(b, lane_at(b.argument(0)?)))
        }
        ["ds", "swizzle"] => read_lane(b, b.argument(0)?, swizzled_lane(b, b.argument(1)?))?,
        ["permlane64", ..] => {
            read_lane(b, b.argument(0)?, b.with_constant(Opcode::XOR, b.lane(), 32))?
        }
        ["wave", "reduce", operation, _] => b.reduce(None, operation, b.argument(0)?)?,

        ["s", "sleep", ..] => emit::signal(b, services::YIELD),
        ["s", "memrealtime" | "memtime"] => b.clock(),
        // Of the messages with an answer, programs send only the one that asks for the time.
        ["s", "sendmsg", "rtn", _] => b.clock(),
        ["endpgm"] => emit::signal(b, services::EXIT),
        ["unreachable"] => emit::signal(b, services::UNREACHABLE),
        ["s", "waitcnt" | "wait" | "nop" | "setprio" | "dcache" | "prefetch", ..]
        | ["sched", ..]
        | ["iglp", "opt"]
        | ["buffer", "wbinvl1", ..] => b.nothing(),
        ["is", "shared"] => b.lies_in(b.argument(0)?, register!(shared)),
        ["is", "private"] => b.lies_in(b.argument(0)?, register!(stack)),
        ["addrspacecast", "nonnull", ..] => b.argument(0)?,
        _ => arithmetic(b, &words)?,
    })
}

/// Lane numbers wrap around.
fn wrap<'m>(b: &Body<'m>, lane: Value<'m>) -> Value<'m> {
    b.with_constant(Opcode::UREM, lane, b.card.warp_size.into())
}

fn read_lane<'m>(b: &Body<'m>, value: Value<'m>, lane: Value<'m>) -> Option<Value<'m>> {
    in_words(b, value, |word| b.exchange(None, Operation::Shuffle, word, wrap(b, lane)))
}

/// Exchanges a scalar, or each element of a vector.
fn in_words<'m>(
    b: &Body<'m>,
    value: Value<'m>,
    exchange: impl Fn(Value<'m>) -> Value<'m>,
) -> Option<Value<'m>> {
    let one = |value: Value<'m>| b.convert(exchange(value), value.ty());
    match value.ty().kind() {
        TypeKind::Vector(length) => {
            let elements: Vec<_> = (0..length).map(|index| one(b.extract(value, index))).collect();
            Some(b.assemble(value.ty(), &elements))
        }
        TypeKind::Integer(..=64) | TypeKind::Float(_) | TypeKind::Pointer(_) => Some(one(value)),
        _ => None,
    }
}

/// With its top bit set, the pattern picks one of four neighbours for each of them. Otherwise it
/// holds three masks of five bits, for `and`, `or` and `xor`.
fn swizzled_lane<'m>(b: &Body<'m>, pattern: Value<'m>) -> Value<'m> {
    let (lane, and) = (b.lane(), |value, mask| b.with_constant(Opcode::AND, value, mask));
    let field = |shift| and(b.with_constant(Opcode::LSHR, pattern, shift), 31);
    let masked = b.binary(Opcode::AND, lane, b.with_constant(Opcode::OR, field(0), 32));
    let masked = b.binary(Opcode::XOR, b.binary(Opcode::OR, masked, field(5)), field(10));
    let choice = b.binary(Opcode::LSHR, pattern, b.with_constant(Opcode::SHL, and(lane, 3), 1));
    let neighbour = b.binary(Opcode::OR, and(lane, !3), and(choice, 3));
    b.select(b.is_set(and(pattern, 0x8000)), neighbour, masked)
}

fn arithmetic<'m>(b: &Body<'m>, words: &[&str]) -> Option<Value<'m>> {
    let first = b.argument(0)?;
    let apply = |name, arguments: &[Value<'m>]| maths::function(b, name, arguments);
    match *words {
        ["rcp", _] => apply("rcp", &[first]),
        ["rsq", _] => apply("rsqrt", &[first]),
        ["sqrt", _] => apply("sqrt", &[first]),
        ["exp2", _] => apply("exp2", &[first]),
        ["log", _] => apply("log2", &[first]),
        ["tanh", _] => apply("tanh", &[first]),
        // These take whole turns.
        ["sin", _] => apply("sinpi", &[b.binary(Opcode::FADD, first, first)]),
        ["cos", _] => apply("cospi", &[b.binary(Opcode::FADD, first, first)]),
        ["fdiv", "fast"] => apply("fdivide", &b.arguments),
        ["fmad", "ftz", _] => apply("fma", &b.arguments),
        ["fract", _] => Some(b.binary(Opcode::FSUB, first, b.llvm("floor", &[first]))),
        ["fmed3", _] => {
            let [x, y, z] = b.exactly()?;
            let upper = b.llvm("minnum", &[b.llvm("maxnum", &[x, y]), z]);
            Some(b.llvm("maxnum", &[b.llvm("minnum", &[x, y]), upper]))
        }
        ["frexp", part, ..] => {
            let both = b.intrinsic("llvm.frexp", &[first.ty(), b.i32(0).ty()], &[first]);
            Some(b.extract(both, (part == "exp").into()))
        }
        // Its classes are LLVM's own, in the same order.
        ["class", _] => {
            let class = |bit: u64| {
                let is = b.int(b.llvm("is.fpclass", &[first, b.i32(1 << bit)]), 32);
                b.with_constant(Opcode::SHL, is, bit)
            };
            let class = (0..10).map(class).reduce(|all, it| b.binary(Opcode::OR, all, it))?;
            Some(b.is_set(b.binary(Opcode::AND, class, b.argument(1)?)))
        }
        ["mul", "i24", ..] => integers::lower(b, "mul24"),
        ["mul", "u24", ..] => integers::lower(b, "umul24"),
        ["alignbyte"] => {
            let [high, low, bytes] = b.exactly()?;
            Some(b.llvm("fshr", &[high, low, b.with_constant(Opcode::SHL, bytes, 3)]))
        }
        [name @ ("ubfe" | "sbfe"), _] => integers::extract_bits(b, name == "sbfe"),
        _ => None,
    }
}

/// The `__ockl_*` functions.
pub fn lower_library<'m>(b: &Body<'m>, name: &str) -> Option<Value<'m>> {
    let along = |value: &dyn Fn(usize) -> Value<'m>| {
        let axis = b.argument(0)?;
        let is = |number| b.compare(Comparison::Equal, axis, axis.ty().integer(number));
        Some(b.select(is(0), value(0), b.select(is(1), value(1), value(2))))
    };
    let times_team_size = |register, axis| {
        let [count, size] = [register, register!(threads)].map(|it| b.int(b.extent(it, axis), 64));
        b.binary(Opcode::MUL, count, size)
    };
    match name {
        "get_local_id" => along(&|axis| b.thread_id(axis)),
        "get_local_size" => along(&|axis| b.extent(register!(threads), axis)),
        "get_group_id" => along(&|axis| b.extent(register!(team), axis)),
        "get_num_groups" => along(&|axis| b.extent(register!(teams), axis)),
        "get_global_size" => along(&|axis| times_team_size(register!(teams), axis)),
        "get_global_id" => along(&|axis| {
            b.binary(
                Opcode::ADD,
                times_team_size(register!(team), axis),
                b.int(b.thread_id(axis), 64),
            )
        }),
        "lane_u32" => Some(b.lane()),
        "cyclectr_u64" | "steadyctr_u64" => Some(b.clock()),
        "dm_alloc" => super::driver::lower(b, "malloc"),
        "dm_dealloc" => super::driver::lower(b, "free"),
        _ => None,
    }
}

/// The value of one of the variables with which the driver configures AMD's device library.
pub fn library_setting(name: &str, card: &Card) -> Option<u64> {
    match name.strip_prefix("__oclc_")? {
        "ABI_version" => Some(600),
        "wavefrontsize64" => Some((card.warp_size == 64).into()),
        "wavefrontsize_log2" => Some(card.warp_size.ilog2().into()),
        "ISA_version" => Some(u64::from(card.generation()) * 1000),
        "correctly_rounded_sqrt32" => Some(1),
        "daz_opt" | "finite_only_opt" | "unsafe_math_opt" => Some(0),
        _ => None,
    }
}
