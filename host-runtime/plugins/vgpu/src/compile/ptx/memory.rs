//! Loads, stores, atomics and fences, each with its ordering and scope.

use super::writer::{Instruction, Sort, Type, Writer, ir};
use super::{floats, syntax};

pub const NAMES: [&str; 9] =
    ["ld", "ldu", "st", "atom", "red", "membar", "fence", "isspacep", "prefetch"];

/// Every space is part of the generic one here, and there are no caches to advise.
const IGNORED: &str = "global shared shared::cta local const weak nc ca cs lu wb noftz L1 L2";

fn scope(it: &mut Instruction<'_>) -> &'static str {
    match it.take_any(&["cta", "cluster", "gpu", "gl", "sys"]) {
        Some("cta" | "cluster") => "syncscope(\"block\")",
        Some("sys") => "",
        _ => "syncscope(\"device\")",
    }
}

fn ordering<'a>(it: &mut Instruction<'a>) -> Option<&'a str> {
    Some(match it.take_any(&["relaxed", "acquire", "release", "acq_rel", "sc"])? {
        "relaxed" => "monotonic",
        "sc" => "seq_cst",
        same => same,
    })
}

pub fn translate(w: &mut Writer, it: &mut Instruction<'_>) -> Option<()> {
    if it.name == "isspacep" {
        let (space, address) =
            (it.take_any(&["global", "shared", "local"])?, w.address(it.operands.get(1)?)?);
        let value = ir!(w, "call i1 @llvm.nvvm.isspacep.{space}(ptr {address})");
        return w.write(it.operands[0], &value, Type::PREDICATE);
    }
    it.ignore(|word| {
        IGNORED.split(' ').any(|it| it == word)
            || word.starts_with("L1::")
            || word.starts_with("L2::")
    });
    let (ordering, scope) = (ordering(it), scope(it));
    match it.name {
        "prefetch" => Some(()),
        "membar" | "fence" => {
            w.line(&format!("fence {scope} {}", ordering.unwrap_or("seq_cst")));
            Some(())
        }
        "atom" | "red" => update(w, it, &format!("{scope} {}", ordering.unwrap_or("monotonic"))),
        _ => access(w, it, ordering.map(|it| format!("{scope} {it}"))),
    }
}

fn access(w: &mut Writer, it: &mut Instruction<'_>, atomic: Option<String>) -> Option<()> {
    let (ty, is_store) = (*it.types.first()?, it.name == "st");
    let (address, values) =
        (it.operands.get(usize::from(!is_store))?, *it.operands.get(usize::from(is_store))?);
    let (start, bits) = (w.address(address)?, ty.width());
    let is_vector = it.take_any(&["v2", "v4", "v8"]).is_some();
    let registers = if is_vector {
        syntax::list(values.strip_prefix('{')?.strip_suffix('}')?)
    } else {
        vec![values]
    };
    // These pass the cache of a multiprocessor, so programs wait for flags with them.
    let volatile = it.take_any(&["volatile", "cg", "cv", "wt"]).map_or("", |_| "volatile");
    let (kind, order) = atomic.map_or((volatile, String::new()), |it| ("atomic", it));
    // A card moves a vector at once, and CUB counts on that. Aligned moves of 16 bytes are single ones here too.
    let (whole, bytes) =
        (format!("<{} x i{bits}>", registers.len()), registers.len() as u32 * bits / 8);
    let as_one =
        if bytes <= 8 { format!("i{}", 8 * bytes) } else { format!("<{} x i64>", bytes / 8) };
    if is_store {
        let mut vector = "poison".to_owned();
        for (index, register) in registers.iter().enumerate() {
            vector = ir!(
                w,
                "insertelement {whole} {vector}, i{bits} {}, i32 {index}",
                w.read(register, bits)?
            );
        }
        let value = ir!(w, "bitcast {whole} {vector} to {as_one}");
        w.line(&format!("store {kind} {as_one} {value}, ptr {start} {order}, align {bytes}"));
        return Some(());
    }
    let vector = ir!(
        w,
        "bitcast {as_one} {} to {whole}",
        ir!(w, "load {kind} {as_one}, ptr {start} {order}, align {bytes}")
    );
    registers.iter().enumerate().try_for_each(|(index, register)| {
        let value = ir!(w, "extractelement {whole} {vector}, i32 {index}");
        w.write(register, &value, ty)
    })
}

fn update(w: &mut Writer, it: &mut Instruction<'_>, order: &str) -> Option<()> {
    let operation =
        it.take_any(&["add", "and", "or", "xor", "exch", "min", "max", "inc", "dec", "cas"])?;
    let (ty, first) = (*it.types.first()?, usize::from(it.name == "atom"));
    let (n, address) = (ty.width(), w.address(it.operands.get(first)?)?);
    let operand = w.read(it.operands.get(first + 1)?, n)?;
    let exchange = |w: &mut Writer, old: &str, new: &str| {
        ir!(w, "cmpxchg ptr {address}, i{n} {old}, i{n} {new} {order} monotonic")
    };
    let old = match operation {
        "cas" => {
            let new = w.read(it.operands.get(first + 2)?, n)?;
            ir!(w, "extractvalue {{ i{n}, i1 }} {}, 0", exchange(w, &operand, &new))
        }
        "add" if ty.is_real() => {
            let (again, done) = (w.fresh_name(), w.fresh_name());
            w.enter(&again);
            let old = ir!(w, "load atomic i{n}, ptr {address} monotonic, align {}", n / 8);
            let pairs = w
                .split(&old, ty.bits, ty.count)
                .into_iter()
                .zip(w.split(&operand, ty.bits, ty.count));
            let sums = Vec::from_iter(pairs.map(|(a, b)| {
                let [(real, a), (_, b)] = [a, b].map(|it| floats::widen(w, &it, ty));
                let sum = ir!(w, "fadd {real} {a}, {b}");
                floats::narrow(w, (real, sum), ty, "rn")
            }));
            let new = w.join(&sums, ty.bits);
            let is_done = ir!(w, "extractvalue {{ i{n}, i1 }} {}, 1", exchange(w, &old, &new));
            w.line(&format!("br i1 {is_done}, label %{done}, label %{again}\n{done}:"));
            old
        }
        _ => {
            let operation = match (operation, ty.sort) {
                ("exch", _) => "xchg".to_owned(),
                _ if ty.is_real() => return None,
                ("min" | "max", Sort::Unsigned) => format!("u{operation}"),
                ("inc" | "dec", _) => format!("u{operation}_wrap"),
                _ => operation.to_owned(),
            };
            ir!(w, "atomicrmw {operation} ptr {address}, i{n} {operand} {order}")
        }
    };
    if first == 0 { Some(()) } else { w.write(it.operands[0], &old, ty) }
}
