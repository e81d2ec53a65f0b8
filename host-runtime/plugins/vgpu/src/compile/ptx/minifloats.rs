//! Conversions of pairs of 8-bit floating-point numbers, which is all that PTX does with them.

use super::floats;
use super::writer::{Instruction, Sort, Type, Writer, ir};

pub const NAMES: [&str; 2] = ["e4m3x2", "e5m2x2"];

const HALF: Type = Type::new(Sort::Float, 16);

/// A real constant as IR writes it.
fn constant(value: f64) -> String {
    format!("0x{:016X}", value.to_bits())
}

pub fn convert(w: &mut Writer, it: &mut Instruction<'_>, format: &str) -> Option<()> {
    let (other, is_e4m3) = (*it.types.first()?, format == NAMES[0]);
    it.take("rn").then_some(())?;
    // Only a conversion to 8 bits can overflow, and it must say what then happens.
    if !it.take("satfinite") {
        let [pair] = w.sources(it, [16]).filter(|_| other == Type { count: 2, ..HALF })?;
        let halves = Vec::from_iter(w.split(&pair, 8, 2).iter().map(|it| widen(w, it, is_e4m3)));
        let value = w.join(&halves, 16);
        return w.write(it.operands[0], &value, other);
    }
    let mut bytes = Vec::new();
    for operand in it.operands.get(1..)?.iter().rev() {
        let whole = w.read(operand, other.width())?;
        for bits in w.split(&whole, other.bits, other.count) {
            let (_, x) = Some(floats::widen(w, &bits, other)).filter(|it| it.0 == "float")?;
            bytes.push(narrow(w, &x, is_e4m3));
        }
    }
    let value = (bytes.len() == 2).then(|| w.join(&bytes, 8))?;
    w.write(it.operands[0], &value, Type::new(Sort::Unsigned, 16))
}

/// The bits of the `half` that equals `byte`.
fn widen(w: &mut Writer, byte: &str, is_e4m3: bool) -> String {
    let high = w.join(&["0".into(), byte.into()], 8);
    if !is_e4m3 {
        return high;
    }
    // With one more bit of exponent, only the bias differs. All ones is the one NaN.
    let moved = ir!(w, "and i16 {}, -16385", ir!(w, "ashr i16 {high}, 1"));
    let scaled = ir!(w, "fmul float {}, 256.0", floats::widen(w, &moved, HALF).1);
    let bits = floats::narrow(w, ("float", scaled), HALF, "rn");
    let is_nan = ir!(w, "icmp eq i8 {}, 127", ir!(w, "and i8 {byte}, 127"));
    ir!(w, "select i1 {is_nan}, i16 32767, i16 {bits}")
}

/// The finite byte that is nearest to the `float` `x`.
fn narrow(w: &mut Writer, x: &str, is_e4m3: bool) -> String {
    let (digits, bias, most) = if is_e4m3 { (3, 7, 448.0) } else { (2, 15, 57344.0) };
    let (dropped, size) = (23 - digits, ir!(w, "call float @llvm.fabs(float {x})"));
    let size = ir!(w, "call float @llvm.minnum(float {size}, float {})", constant(most));
    let bits = ir!(w, "bitcast float {size} to i32");
    let is_odd = ir!(w, "and i32 {}, 1", ir!(w, "lshr i32 {bits}, {dropped}"));
    let offset = (1 << (dropped - 1)) - 1 - ((127 - bias) << 23);
    let rounded = ir!(w, "add i32 {is_odd}, {}", ir!(w, "add i32 {bits}, {offset}"));
    let normal = ir!(w, "lshr i32 {rounded}, {dropped}");
    let steps = ir!(w, "fmul float {size}, {}", constant(2f64.powi(bias - 1 + digits)));
    let steps = ir!(w, "call float @llvm.roundeven(float {steps})");
    let subnormal = ir!(w, "call i32 @llvm.fptoui.sat(float {steps})");
    let is_small = ir!(w, "fcmp olt float {size}, {}", constant(2f64.powi(1 - bias)));
    let magnitude = ir!(w, "select i1 {is_small}, i32 {subnormal}, i32 {normal}");
    let high = ir!(w, "lshr i32 {}, 24", ir!(w, "bitcast float {x} to i32"));
    let signed = ir!(w, "or i32 {magnitude}, {}", ir!(w, "and i32 {high}, 128"));
    let all = ir!(w, "select i1 {}, i32 127, i32 {signed}", ir!(w, "fcmp uno float {x}, 0.0"));
    w.resize(&all, 32, 8, false)
}
