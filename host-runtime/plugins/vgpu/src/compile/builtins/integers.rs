//! The integer and bit functions of NVIDIA's library, by their names without `__nv_`.

use ferry_jit::llvm::ir::{Comparison, Opcode, TypeKind, Value};

use super::Body;

pub fn lower<'m>(b: &Body<'m>, name: &str) -> Option<Value<'m>> {
    let x = b.argument(0)?;
    match name {
        "double2hiint" => {
            return Some(b.with_constant(Opcode::LSHR, b.convert(x, b.i64(0).ty()), 32));
        }
        "double2loint" => return Some(x),
        _ if name.contains("_as_") => return Some(x),
        _ => {}
    }
    let TypeKind::Integer(bits) = x.ty().kind() else { return None };
    let no = b.module.integer_type(1).zero();
    let is_signed = !name.starts_with('u');
    let widen = |value| match is_signed {
        true => b.resize_signed(value, b.module.integer_type(2 * bits)),
        false => b.int(value, 2 * bits),
    };
    let y = || b.argument(1).filter(|y| y.ty() == x.ty());
    let pair = |opcode| Some(b.binary(opcode, widen(x), widen(y()?)));
    let extreme =
        |which| Some(b.llvm(&format!("{}{which}", if is_signed { "s" } else { "u" }), &[x, y()?]));
    Some(match name {
        "abs" | "labs" | "llabs" => b.llvm("abs", &[x, no]),
        "brev" | "brevll" => b.llvm("bitreverse", &[x]),
        "clz" | "clzll" => b.llvm("ctlz", &[x, no]),
        "popc" | "popcll" => b.llvm("ctpop", &[x]),
        "ffs" | "ffsll" => {
            let position = b.with_constant(Opcode::ADD, b.llvm("cttz", &[x, no]), 1);
            b.select(b.is_set(x), position, x)
        }
        "min" | "umin" | "llmin" | "ullmin" => extreme("min")?,
        "max" | "umax" | "llmax" | "ullmax" => extreme("max")?,
        "mulhi" | "umulhi" | "mul64hi" | "umul64hi" => {
            b.with_constant(Opcode::LSHR, pair(Opcode::MUL)?, bits.into())
        }
        "mul24" | "umul24" => b.binary(Opcode::MUL, widen(b.int(x, 24)), widen(b.int(y()?, 24))),
        "hadd" | "uhadd" => b.with_constant(Opcode::LSHR, pair(Opcode::ADD)?, 1),
        "rhadd" | "urhadd" => {
            b.with_constant(Opcode::LSHR, b.with_constant(Opcode::ADD, pair(Opcode::ADD)?, 1), 1)
        }
        "sad" | "usad" => b.binary(
            Opcode::ADD,
            b.binary(Opcode::SUB, extreme("max")?, extreme("min")?),
            b.argument(2)?,
        ),
        "byte_perm" => permute_bytes(b, false)?,
        "hiloint2double" => join(b, x, y()?),
        _ => return None,
    })
}

/// Two halves of 32 bits, as one of 64.
pub fn join<'m>(b: &Body<'m>, high: Value<'m>, low: Value<'m>) -> Value<'m> {
    b.binary(Opcode::OR, b.with_constant(Opcode::SHL, b.int(high, 64), 32), b.int(low, 64))
}

/// Each nibble of the third argument picks one of the eight bytes of the first two. If `spreads`,
/// its top bit asks for that byte's sign instead.
pub fn permute_bytes<'m>(b: &Body<'m>, spreads: bool) -> Option<Value<'m>> {
    let [low, high, selectors] = b.exactly()?;
    let source = join(b, high, low);
    let byte = |index: u64| {
        let selector = b.with_constant(Opcode::LSHR, b.int(selectors, 64), 4 * index);
        let shift = b.with_constant(Opcode::SHL, b.with_constant(Opcode::AND, selector, 7), 3);
        let byte = b.int(b.binary(Opcode::LSHR, source, shift), 8);
        let wants_sign = b.is_set(b.with_constant(Opcode::AND, selector, u64::from(spreads) << 3));
        b.select(wants_sign, b.with_constant(Opcode::ASHR, byte, 7), byte)
    };
    Some(b.assemble(b.module.integer_type(8).vector(4), &[0, 1, 2, 3].map(byte)))
}

/// A field of the first argument, given by its offset and width.
pub fn extract_bits<'m>(b: &Body<'m>, is_signed: bool) -> Option<Value<'m>> {
    let [value, offset, width] = b.exactly()?;
    let TypeKind::Integer(bits) = value.ty().kind() else { return None };
    let [offset, width] =
        [offset, width].map(|it| b.with_constant(Opcode::UREM, b.int(it, bits), bits.into()));
    let shift = if is_signed { Opcode::ASHR } else { Opcode::LSHR };
    let spare = b.binary(Opcode::SUB, value.ty().integer(bits.into()), width);
    let field =
        b.binary(shift, b.binary(Opcode::SHL, b.binary(shift, value, offset), spare), spare);
    Some(b.select(b.is_set(width), field, width))
}

/// The position of the n-th bit that is set in a mask, counting up or down from a base. It is -1 if there is none.
pub fn find_set_bit<'m>(b: &Body<'m>) -> Option<Value<'m>> {
    let [mask, base, offset] = b.exactly()?;
    let is_down = b.compare(Comparison::Less, offset, b.i32(0));
    let wanted = b.llvm("umax", &[b.llvm("abs", &[offset, b.is_set(b.i32(0))]), b.i32(1)]);
    let step = |(found, seen), distance: u32| {
        let [down, up] = [Opcode::SUB, Opcode::ADD].map(|it| b.binary(it, base, b.i32(distance)));
        let position = b.select(is_down, down, up);
        // An offset of zero asks only about the base.
        let is_near = if distance == 0 { b.is_clear(b.i32(0)) } else { b.is_set(offset) };
        let is_valid =
            b.binary(Opcode::AND, is_near, b.compare(Comparison::Below, position, b.i32(32)));
        let shifted = b.binary(Opcode::LSHR, mask, b.with_constant(Opcode::AND, position, 31));
        let bit = b.binary(Opcode::AND, shifted, b.int(is_valid, 32));
        let seen = b.binary(Opcode::ADD, seen, bit);
        let is_it =
            b.binary(Opcode::AND, b.is_set(bit), b.compare(Comparison::Equal, seen, wanted));
        (b.select(is_it, position, found), seen)
    };
    Some((0..32).fold((b.i32(!0), b.i32(0)), step).0)
}
