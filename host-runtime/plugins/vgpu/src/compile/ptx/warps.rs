//! Barriers, warp operations and the ends of threads. Each becomes LLVM's intrinsic for it.

use super::writer::{Instruction, Sort, Type, Writer, ir};

pub const NAMES: [&str; 12] = [
    "bar",
    "barrier",
    "shfl",
    "vote",
    "match",
    "redux",
    "activemask",
    "nanosleep",
    "exit",
    "trap",
    "brkpt",
    "griddepcontrol",
];

const WORD: Type = Type::new(Sort::Unsigned, 32);

/// Calls `llvm.<name>` with `operands`, each of so many `bits`, and writes its `results` to `to`.
fn call(
    w: &mut Writer,
    name: &str,
    operands: &[(&str, u32)],
    results: &[Type],
    to: &str,
) -> Option<()> {
    let argument =
        |&(operand, bits): &(&str, u32)| Some(format!("i{bits} {}", w.read(operand, bits)?));
    let arguments = operands.iter().map(argument).collect::<Option<Vec<_>>>()?.join(", ");
    let result = match results {
        [] => "void".to_owned(),
        [one] => format!("i{}", one.bits),
        _ => "{ i32, i1 }".to_owned(),
    };
    let call = format!("call {result} @llvm.{name}({arguments})");
    if results.is_empty() {
        w.line(&call);
        return Some(());
    }
    let whole = w.value(&call);
    to.split('|').zip(results).enumerate().try_for_each(|(index, (to, &ty))| {
        let value = if results.len() == 1 {
            whole.clone()
        } else {
            ir!(w, "extractvalue {result} {whole}, {index}")
        };
        w.write(to, &value, ty)
    })
}

pub fn translate(w: &mut Writer, it: &mut Instruction<'_>) -> Option<()> {
    it.ignore(|it| ["aligned", "cta", "sync", "launch_dependents", "wait"].contains(&it));
    let (both, bits) = ([WORD, Type::PREDICATE], it.types.first().map_or(32, |it| it.bits));
    let operands = it.operands.clone();
    match (it.name, &operands[..]) {
        ("bar", &[mask]) if it.take("warp") => {
            call(w, "nvvm.bar.warp.sync", &[(mask, 32)], &[], "")
        }
        ("bar" | "barrier", [to, counts @ .., vote]) if it.take("red") => {
            let operation = it.take_any(&["popc", "and", "or"])?;
            let name = format!(
                "nvvm.barrier.cta.red.{operation}.{}",
                if counts.len() == 1 { "all" } else { "count" }
            );
            let arguments = Vec::from_iter(counts.iter().map(|&it| (it, 32)).chain([(*vote, 1)]));
            call(w, &name, &arguments, &[both[usize::from(operation != "popc")]], to)
        }
        ("bar" | "barrier", &[number]) => {
            call(w, "nvvm.barrier.cta.sync.all", &[(number, 32)], &[], "")
        }
        ("bar" | "barrier", &[number, count]) => {
            let name =
                format!("nvvm.barrier.cta.{}.count", it.take_any(&["arrive"]).unwrap_or("sync"));
            call(w, &name, &[(number, 32), (count, 32)], &[], "")
        }
        ("shfl", &[to, value, lane, control, mask]) => {
            let name =
                format!("nvvm.shfl.sync.{}.i32p", it.take_any(&["up", "down", "bfly", "idx"])?);
            call(w, &name, &[mask, value, lane, control].map(|it| (it, 32)), &both, to)
        }
        ("vote", &[to, vote, mask]) => {
            let mode = it.take_any(&["all", "any", "uni", "ballot"])?;
            call(
                w,
                &format!("nvvm.vote.{mode}.sync"),
                &[(mask, 32), (vote, 1)],
                &[both[usize::from(mode != "ballot")]],
                to,
            )
        }
        ("match", &[to, value, mask]) => match it.take_any(&["any", "all"])? {
            "any" => call(
                w,
                &format!("nvvm.match.any.sync.i{bits}"),
                &[(mask, 32), (value, bits)],
                &[WORD],
                to,
            ),
            _ => call(
                w,
                &format!("nvvm.match.all.sync.i{bits}p"),
                &[(mask, 32), (value, bits)],
                &both,
                to,
            ),
        },
        ("redux", &[to, value, mask]) if !it.types.first()?.is_real() => {
            let operation = it.take_any(&["add", "min", "max", "and", "or", "xor"])?;
            let sign =
                if operation.starts_with('m') && !it.types[0].is_signed() { "u" } else { "" };
            call(
                w,
                &format!("nvvm.redux.sync.{sign}{operation}"),
                &[(value, 32), (mask, 32)],
                &[WORD],
                to,
            )
        }
        ("activemask", &[to]) => call(w, "nvvm.activemask", &[], &[WORD], to),
        ("nanosleep", &[time]) => call(w, "nvvm.nanosleep", &[(time, 32)], &[], ""),
        ("exit", []) => call(w, "nvvm.exit", &[], &[], ""),
        ("trap" | "brkpt", []) => call(w, "trap", &[], &[], ""),
        // Kernels never overlap their predecessors here.
        ("griddepcontrol", []) => Some(()),
        _ => None,
    }
}
