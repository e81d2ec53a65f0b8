//! Real arithmetic and conversions. Numbers of 16 bits are computed in a wider type, and rounded once.
//!
//! Approximate instructions are exact here, and none flushes subnormal numbers to zero.

use super::writer::{Instruction, Sort, Type, Writer, ir};

/// A type of IR, and a value of it.
type Real = (&'static str, String);

const SINGLE: Type = Type::new(Sort::Float, 32);

/// The number whose `bits` are one element of `ty`.
pub fn widen(w: &mut Writer, bits: &str, ty: Type) -> Real {
    match (ty.sort, ty.bits) {
        (Sort::BrainFloat, _) => {
            ("float", ir!(w, "bitcast i32 {} to float", w.join(&["0".into(), bits.into()], 16)))
        }
        (_, 16) => {
            ("float", ir!(w, "fpext half {} to float", ir!(w, "bitcast i16 {bits} to half")))
        }
        (_, 32) => ("float", ir!(w, "bitcast i32 {bits} to float")),
        _ => ("double", ir!(w, "bitcast i64 {bits} to double")),
    }
}

fn to_double(w: &mut Writer, (real, x): Real) -> Real {
    ("double", if real == "double" { x } else { ir!(w, "fpext float {x} to double") })
}

/// The bits of `x` as one element of `ty`. `mode` is PTX's, or `odd` for a first step that keeps what was lost.
pub fn narrow(w: &mut Writer, (real, x): Real, ty: Type, mode: &str) -> String {
    let n = ty.bits;
    let nearest = match (real, ty.sort, n) {
        ("double", _, 64) | ("float", _, 32) => return ir!(w, "bitcast {real} {x} to i{n}"),
        ("float", _, 64) => return ir!(w, "bitcast double {} to i64", to_double(w, (real, x)).1),
        ("double", _, 16) => {
            let single = narrow(w, (real, x), SINGLE, "odd");
            let single = widen(w, &single, SINGLE);
            return narrow(w, single, ty, mode);
        }
        ("double", ..) => ir!(w, "bitcast float {} to i32", ir!(w, "fptrunc double {x} to float")),
        (_, Sort::Float, _) => {
            ir!(w, "bitcast half {} to i16", ir!(w, "fptrunc float {x} to half"))
        }
        _ => {
            let bits = ir!(w, "bitcast float {x} to i32");
            let is_odd = ir!(w, "and i32 {}, 1", ir!(w, "lshr i32 {bits}, 16"));
            let rounded = ir!(w, "add i32 {is_odd}, {}", ir!(w, "add i32 {bits}, 32767"));
            let (high, is_nan) =
                (w.split(&rounded, 16, 2).swap_remove(1), ir!(w, "fcmp uno float {x}, 0.0"));
            ir!(w, "select i1 {is_nan}, i16 32767, i16 {high}")
        }
    };
    if mode == "rn" {
        return nearest;
    }
    // Neighbouring numbers have neighbouring bits.
    let back = widen(w, &nearest, ty);
    let (_, back) = if real == "double" { to_double(w, back) } else { back };
    let [back, size] = [&back, &x].map(|it| ir!(w, "call {real} @llvm.fabs({real} {it})"));
    let (is_larger, is_inexact) =
        (ir!(w, "fcmp ogt {real} {back}, {size}"), ir!(w, "fcmp one {real} {back}, {size}"));
    let toward_zero = ir!(w, "sub i{n} {nearest}, {}", w.resize(&is_larger, 1, n, false));
    let goes_away = match mode {
        "rz" => return toward_zero,
        "odd" => return ir!(w, "or i{n} {toward_zero}, {}", w.resize(&is_inexact, 1, n, false)),
        _ => ir!(w, "fcmp {} {real} {x}, 0.0", if mode == "rp" { "ogt" } else { "olt" }),
    };
    let step = ir!(w, "and i1 {goes_away}, {is_inexact}");
    ir!(w, "add i{n} {toward_zero}, {}", w.resize(&step, 1, n, false))
}

/// Applies `sat` or `relu`.
fn clamp(w: &mut Writer, (real, x): Real, how: Option<&str>) -> Real {
    let limit = |w: &mut Writer, name, x: &str, bound| {
        ir!(w, "call {real} @llvm.{name}({real} {x}, {real} {bound})")
    };
    let value = match how {
        Some("relu") => limit(w, "maximum", &x, "0.0"),
        Some(_) => {
            let positive = limit(w, "maxnum", &x, "0.0");
            limit(w, "minnum", &positive, "1.0")
        }
        None => x,
    };
    (real, value)
}

pub fn translate(w: &mut Writer, it: &mut Instruction<'_>) -> Option<()> {
    it.ignore(|it| ["ftz", "approx", "full"].contains(&it));
    let (ty, mode) = (it.types[0], it.take_any(&["rn", "rz", "rm", "rp"]).unwrap_or("rn"));
    let (limit, keeps_nan) = (it.take_any(&["sat", "relu"]), it.take("NaN"));
    if it.name == "cvt" {
        return convert(w, it, mode, limit);
    }
    let read = |operand: &&str| {
        let whole = w.read(operand, ty.width())?;
        Some(w.split(&whole, ty.bits, ty.count))
    };
    let sources = it.operands.get(1..)?.iter().map(read).collect::<Option<Vec<_>>>()?;
    let element = |index: usize| {
        let widen = |source: &Vec<String>| {
            let value = widen(w, &source[index], ty);
            if ty.bits == 16 && sources.len() == 3 { to_double(w, value) } else { value }
        };
        let values = Vec::from_iter(sources.iter().map(widen));
        let result = arithmetic(w, it.name, &values, mode, keeps_nan)?;
        let result = clamp(w, result, limit);
        Some(narrow(w, result, ty, "rn"))
    };
    let elements = (0..ty.count as usize).map(element).collect::<Option<Vec<_>>>()?;
    let value = w.join(&elements, ty.bits);
    w.write(it.operands[0], &value, ty)
}

fn arithmetic(
    w: &mut Writer,
    name: &str,
    values: &[Real],
    mode: &str,
    keeps_nan: bool,
) -> Option<Real> {
    let real = values.first()?.0;
    let arguments = Vec::from_iter(values.iter().map(|it| format!("{real} {}", it.1))).join(", ");
    let nvidia = if real == "float" { 'f' } else { 'd' };
    let callee = match (name, values) {
        ("add" | "sub" | "mul" | "div", [a, b]) if mode == "rn" => {
            return Some((real, ir!(w, "f{name} {real} {}, {}", a.1, b.1)));
        }
        ("neg", [a]) => return Some((real, ir!(w, "fneg {real} {}", a.1))),
        ("rsqrt", [_]) => format!("llvm.nvvm.rsqrt.approx.{nvidia}"),
        ("add" | "mul" | "div", [_, _]) | ("rcp" | "sqrt", [_]) => {
            format!("llvm.nvvm.{name}.{mode}.{nvidia}")
        }
        ("fma" | "mad", [_, _, _]) => format!("llvm.nvvm.fma.{mode}.{nvidia}"),
        ("min" | "max", [_, _]) => {
            format!("llvm.{name}{}", if keeps_nan { "imum" } else { "imumnum" })
        }
        ("abs", [_]) => "llvm.fabs".to_owned(),
        ("ex2", [_]) => "llvm.exp2".to_owned(),
        ("lg2", [_]) => "llvm.log2".to_owned(),
        ("sin" | "cos" | "tanh", [_]) => format!("llvm.{name}"),
        _ => return None,
    };
    Some((real, ir!(w, "call {real} @{callee}({arguments})")))
}

fn convert(
    w: &mut Writer,
    it: &mut Instruction<'_>,
    mode: &str,
    limit: Option<&str>,
) -> Option<()> {
    let [to, from] = it.types[..].try_into().ok().filter(|it: &[Type; 2]| it[1].count == 1)?;
    let whole = it.take_any(&["rni", "rzi", "rmi", "rpi"]).map(|it| match it {
        "rni" => "roundeven",
        "rzi" => "trunc",
        "rmi" => "floor",
        _ => "ceil",
    });
    // The first source is the upper element of a pair.
    let element = |operand: &&str| {
        let bits = w.read(operand, from.bits)?;
        let (real, mut x) = match from.is_real() {
            true => widen(w, &bits, from),
            false => {
                let (real, letter) = if to.bits == 32 { ("float", 'f') } else { ("double", 'd') };
                let (sign, wide) = (
                    if from.is_signed() { "" } else { "u" },
                    w.resize(&bits, from.bits, 64, from.is_signed()),
                );
                (real, ir!(w, "call {real} @llvm.nvvm.{sign}ll2{letter}.{mode}(i64 {wide})"))
            }
        };
        if let Some(rounding) = whole {
            x = ir!(w, "call {real} @llvm.{rounding}({real} {x})");
        }
        if !to.is_real() {
            let sign = if to.is_signed() { 's' } else { 'u' };
            return Some(ir!(w, "call i{} @llvm.fpto{sign}i.sat({real} {x})", to.bits));
        }
        let x = clamp(w, (real, x), limit);
        Some(narrow(w, x, to, mode))
    };
    let sources = it.operands.get(1..).filter(|it| it.len() == to.count as usize)?;
    let elements = sources.iter().rev().map(element).collect::<Option<Vec<_>>>()?;
    let value = w.join(&elements, to.bits);
    w.write(it.operands[0], &value, to)
}
