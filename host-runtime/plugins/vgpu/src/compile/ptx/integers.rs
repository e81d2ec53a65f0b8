//! Arithmetic and logic on integers, and all comparisons.

use super::floats;
use super::writer::{Instruction, Sort, Type, Writer, ir};

/// A register of ours. One statement of assembly cannot read what another has left in it.
const CARRY: &str = ".carry";

fn sign(ty: Type) -> char {
    if ty.is_signed() { 's' } else { 'u' }
}

pub fn translate(w: &mut Writer, it: &mut Instruction<'_>) -> Option<()> {
    let (mut ty, name) = (*it.types.first()?, it.name);
    let (n, s) = (ty.bits, sign(ty));
    let value = match name {
        "add" | "sub" | "addc" | "subc" => {
            let [a, b] = w.sources(it, [n; 2])?;
            add(w, it, &name[..3], [a, b], n)?
        }
        "mul" | "mad" | "madc" => {
            let part = it.take_any(&["lo", "hi", "wide"])?;
            let [a, b] = [1, 2].map(|index| {
                let value = w.read(it.operands.get(index)?, n)?;
                Some(w.resize(&value, n, 2 * n, ty.is_signed()))
            });
            let product = ir!(w, "mul i{} {}, {}", 2 * n, a?, b?);
            ty.bits = if part == "wide" { 2 * n } else { n };
            let product = if part == "wide" {
                product
            } else {
                w.split(&product, n, 2).swap_remove((part == "hi").into())
            };
            match it.operands.get(3) {
                Some(term) => {
                    let term = w.read(term, ty.bits)?;
                    add(w, it, "add", [product, term], ty.bits)?
                }
                None => product,
            }
        }
        "and" | "or" | "xor" => {
            let [a, b] = w.sources(it, [n; 2])?;
            ir!(w, "{name} i{n} {a}, {b}")
        }
        "div" | "rem" => {
            let [a, b] = w.sources(it, [n; 2])?;
            // A card gives some value for a division by zero, and never traps.
            let is_zero = ir!(w, "icmp eq i{n} {b}, 0");
            ir!(w, "{s}{name} i{n} {a}, {}", ir!(w, "select i1 {is_zero}, i{n} 1, i{n} {b}"))
        }
        "min" | "max" => {
            let [a, b] = w.sources(it, [n; 2])?;
            ir!(w, "call i{n} @llvm.{s}{name}(i{n} {a}, i{n} {b})")
        }
        "not" | "neg" | "abs" | "brev" | "popc" | "clz" | "bfind" => {
            let [a] = w.sources(it, [n])?;
            ty = if ["popc", "clz", "bfind"].contains(&name) {
                Type::new(Sort::Signed, n)
            } else {
                ty
            };
            let zeros = format!("call i{n} @llvm.ctlz(i{n} {a}, i1 false)");
            match name {
                "not" => ir!(w, "xor i{n} {a}, -1"),
                "neg" => ir!(w, "sub i{n} 0, {a}"),
                "abs" => ir!(w, "call i{n} @llvm.abs(i{n} {a}, i1 false)"),
                "brev" => ir!(w, "call i{n} @llvm.bitreverse(i{n} {a})"),
                "popc" => ir!(w, "call i{n} @llvm.ctpop(i{n} {a})"),
                "clz" => w.value(&zeros),
                _ if s == 's' => return None,
                _ if it.take("shiftamt") => {
                    let is_zero = ir!(w, "icmp eq i{n} {a}, 0");
                    ir!(w, "select i1 {is_zero}, i{n} -1, i{n} {}", w.value(&zeros))
                }
                _ => ir!(w, "sub i{n} {}, {}", n - 1, w.value(&zeros)),
            }
        }
        "shl" | "shr" => {
            let [a, amount] = w.sources(it, [n, 32])?;
            shift(
                w,
                if name == "shl" {
                    "shl"
                } else if s == 's' {
                    "ashr"
                } else {
                    "lshr"
                },
                &a,
                &amount,
                n,
            )
        }
        "shf" => {
            let [low, high, amount] = w.sources(it, [32; 3])?;
            let (amount, is_left) = (limit(w, it, &amount)?, it.take_any(&["l", "r"])? == "l");
            let both = w.join(&[low, high], 32);
            let shifted = shift(w, if is_left { "shl" } else { "lshr" }, &both, &amount, 64);
            w.split(&shifted, 32, 2).swap_remove(is_left.into())
        }
        "bmsk" => {
            let [start, length] = w.sources(it, [32; 2])?;
            it.take("clamp").then(|| mask(w, &start, &length, 32))?
        }
        "bfe" => {
            let [a, start, length] = w.sources(it, [n, 8, 8])?;
            let [start, length] = [start, length].map(|it| w.resize(&it, 8, 32, false));
            let (field, kept) = (
                shift(w, if s == 's' { "ashr" } else { "lshr" }, &a, &start, n),
                mask(w, "0", &length, n),
            );
            let field = ir!(w, "and i{n} {field}, {kept}");
            // The highest bit of a signed field counts as negative.
            let lower = ir!(w, "lshr i{n} {kept}, 1");
            let top = if s == 's' { ir!(w, "xor i{n} {kept}, {lower}") } else { "0".to_owned() };
            ir!(w, "sub i{n} {}, {top}", ir!(w, "xor i{n} {field}, {top}"))
        }
        "bfi" => {
            let [field, into, start, length] = w.sources(it, [n, n, 8, 8])?;
            let [start, length] = [start, length].map(|it| w.resize(&it, 8, 32, false));
            let (field, replaced) =
                (shift(w, "shl", &field, &start, n), mask(w, &start, &length, n));
            let changes = ir!(w, "and i{n} {replaced}, {}", ir!(w, "xor i{n} {field}, {into}"));
            ir!(w, "xor i{n} {into}, {changes}")
        }
        "prmt" => {
            let [a, b, selectors] = w.sources(it, [32; 3])?;
            ir!(w, "call i32 @llvm.nvvm.prmt(i32 {a}, i32 {b}, i32 {selectors})")
        }
        "lop3" => {
            let [a, b, c, table] = w.sources(it, [32; 4])?;
            (0..8).fold("0".to_owned(), |all, row| {
                let is_listed = ir!(w, "ashr i32 {}, 31", ir!(w, "shl i32 {table}, {}", 31 - row));
                let matching =
                    [&c, &b, &a].into_iter().zip(0..).fold(is_listed, |bits, (input, place)| {
                        ir!(
                            w,
                            "and i32 {bits}, {}",
                            ir!(w, "xor i32 {input}, {}", (row >> place & 1) - 1)
                        )
                    });
                ir!(w, "or i32 {all}, {matching}")
            })
        }
        "dp4a" | "dp2a" => {
            let ([a, b, sum], [left, right]) =
                (w.sources(it, [32; 3])?, it.types[..].try_into().ok()?);
            let (each, skipped) = if name == "dp4a" {
                (8, 0)
            } else {
                (16, 2 * usize::from(it.take_any(&["lo", "hi"])? == "hi"))
            };
            let pairs = w
                .split(&a, each, 32 / each)
                .into_iter()
                .zip(w.split(&b, 8, 4).into_iter().skip(skipped));
            pairs.fold(sum, |sum, (a, b)| {
                let (a, b) = (
                    w.resize(&a, each, 32, Type::is_signed(left)),
                    w.resize(&b, 8, 32, Type::is_signed(right)),
                );
                ir!(w, "add i32 {sum}, {}", ir!(w, "mul i32 {a}, {b}"))
            })
        }
        "cvt" => {
            let from = *it.types.get(1)?;
            let [a] = w.sources(it, [from.bits])?;
            w.resize(&a, from.bits, n, from.is_signed())
        }
        _ => return None,
    };
    w.write(it.operands[0], &value, ty)
}

/// A sum or difference, with the carry that the instruction's name and `cc` ask for.
fn add(
    w: &mut Writer,
    it: &mut Instruction<'_>,
    how: &str,
    terms: [String; 2],
    n: u32,
) -> Option<String> {
    let carry = if it.name.ends_with('c') { w.read(CARRY, 1)? } else { "false".to_owned() };
    let ([a, b], carry) =
        (terms.map(|it| w.resize(&it, n, 2 * n, false)), w.resize(&carry, 1, 2 * n, false));
    let whole = ir!(w, "{how} i{} {}, {carry}", 2 * n, ir!(w, "{how} i{} {a}, {b}", 2 * n));
    let [low, high] = w.split(&whole, n, 2).try_into().ok()?;
    if it.take("cc") {
        w.declare(CARRY, None);
        w.write(CARRY, &high, Type::new(Sort::Unsigned, n))?;
    }
    Some(low)
}

/// A shift by 32-bit `amount`, which may exceed the width.
fn shift(w: &mut Writer, how: &str, value: &str, amount: &str, n: u32) -> String {
    let amount = ir!(w, "call i32 @llvm.umin(i32 {amount}, i32 {n})");
    let (value, amount) =
        (w.resize(value, n, 2 * n, how == "ashr"), w.resize(&amount, 32, 2 * n, false));
    let shifted = ir!(w, "{how} i{} {value}, {amount}", 2 * n);
    w.resize(&shifted, 2 * n, n, false)
}

/// `length` ones, from the bit `start` on.
fn mask(w: &mut Writer, start: &str, length: &str, n: u32) -> String {
    let ones = ir!(w, "xor i{n} {}, -1", shift(w, "shl", "-1", length, n));
    shift(w, "shl", &ones, start, n)
}

fn limit(w: &mut Writer, it: &mut Instruction<'_>, amount: &str) -> Option<String> {
    Some(match it.take_any(&["clamp", "wrap"])? {
        "clamp" => ir!(w, "call i32 @llvm.umin(i32 {amount}, i32 32)"),
        _ => ir!(w, "and i32 {amount}, 31"),
    })
}

/// `setp` and `set`.
pub fn compare(w: &mut Writer, it: &mut Instruction<'_>) -> Option<()> {
    let tests = "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan";
    let (ty, test) = (*it.types.last()?, it.take_any(&Vec::from_iter(tests.split(' ')))?);
    let s = sign(ty);
    let test = match (test, ty.is_real()) {
        ("num", true) => "ord".to_owned(),
        ("nan", true) => "uno".to_owned(),
        (_, true) => test.strip_suffix('u').map_or(format!("o{test}"), |it| format!("u{it}")),
        ("eq" | "ne", false) => test.to_owned(),
        ("lt" | "le" | "gt" | "ge", false) => format!("{s}{test}"),
        _ => ["ult", "ule", "ugt", "uge"]
            [["lo", "ls", "hi", "hs"].iter().position(|&it| it == test)?]
        .to_owned(),
    };
    it.take("ftz");
    let [a, b] = [1, 2].map(|index| {
        let whole = w.read(it.operands.get(index)?, ty.width())?;
        Some(w.split(&whole, ty.bits, ty.count))
    });
    let one = |(a, b): (String, String)| match ty.is_real() {
        true => {
            let [(real, a), (_, b)] = [a, b].map(|it| floats::widen(w, &it, ty));
            ir!(w, "fcmp {test} {real} {a}, {b}")
        }
        false => ir!(w, "icmp {test} i{} {a}, {b}", ty.bits),
    };
    let mut results = Vec::from_iter(a?.into_iter().zip(b?).map(one));
    // A second destination gets the opposite of a single comparison.
    if ty.count == 1 && it.name == "setp" {
        results.push(ir!(w, "xor i1 {}, true", results[0]));
    }
    if let Some(logic) = it.take_any(&["and", "or", "xor"]) {
        let other = w.read(it.operands.get(3)?, 1)?;
        results = results.iter().map(|it| ir!(w, "{logic} i1 {it}, {other}")).collect();
    }
    if it.name == "setp" {
        return it.operands[0]
            .split('|')
            .zip(results)
            .try_for_each(|(to, value)| w.write(to, &value, Type::PREDICATE));
    }
    let to = it.types[0];
    let (each, truth) = match (to.sort, to.bits) {
        (Sort::Float, 16) => (16, 0x3c00),
        (Sort::BrainFloat, _) => (16, 0x3f80),
        (Sort::Float, _) => (32, 0x3f80_0000),
        _ => (to.bits / ty.count, -1),
    };
    let parts = Vec::from_iter(
        results.iter().map(|it| ir!(w, "select i1 {it}, i{each} {truth}, i{each} 0")),
    );
    let value = w.join(&parts, each);
    w.write(it.operands[0], &value, Type::new(Sort::Unsigned, each * ty.count))
}
