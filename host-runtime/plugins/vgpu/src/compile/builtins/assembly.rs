//! Inline assembly. Single instructions that have an intrinsic's meaning are understood.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Builder, TypeKind, Value};

use super::{Body, build, used_by};
use crate::card::Card;

/// Starts the description of assembly that is refused.
pub const LABEL: &str = "the assembly";

/// Replaces all inline assembly by calls, and describes what it could not.
pub fn replace(module: &Module<'_>, card: &Card) -> Vec<String> {
    let mut refused = Vec::new();
    for call in module.instructions() {
        let (Some(text), Some(ty)) =
            (call.callee().and_then(Value::as_assembly), call.called_type())
        else {
            continue;
        };
        match build(module, card, "assembly", ty, |body| lower(body, &text)) {
            Some(function) => {
                let result = Builder::before(module, call).call(function, &call.arguments());
                call.replace_with(result);
            }
            None => refused.push(format!("{LABEL} {:?}{}", text.trim(), used_by(call))),
        }
    }
    refused.dedup();
    refused
}

fn lower<'m>(b: &Body<'m>, text: &str) -> Option<Value<'m>> {
    let text = text.trim().trim_end_matches(';');
    if text.contains([';', '\n']) {
        return None;
    }
    let mut words = text.split([' ', '\t', ',']).filter(|word| !word.is_empty());
    let has_result = b.result.kind() != TypeKind::Void;
    let Some(instruction) = words.next() else {
        // Programs use empty assembly to stop the optimiser, and pass a value through it.
        return if has_result {
            b.argument(0).filter(|it| it.ty() == b.result)
        } else {
            Some(b.nothing())
        };
    };
    let operands: Vec<_> = words.skip(has_result.into()).collect();
    let parts: Vec<_> =
        instruction.split('.').filter(|&it| it != "aligned" && it != "cta").collect();
    let intrinsic = match (&parts[..], &operands[..]) {
        (["mov", _], [register]) => {
            format!(
                "nvvm.read.ptx.sreg.{}",
                register.strip_prefix('%')?.replace("lanemask_", "lanemask.")
            )
        }
        (["bar" | "barrier", kind], [_]) => format!("nvvm.barrier.cta.{kind}.all"),
        (["bar" | "barrier", kind], [_, _]) => format!("nvvm.barrier.cta.{kind}.count"),
        (["bar", "warp", "sync"] | ["membar" | "fence", ..] | ["exit"], _) => {
            format!("nvvm.{instruction}")
        }
        ([name @ ("nanosleep" | "activemask"), _], _) => format!("nvvm.{name}"),
        (["trap" | "brkpt" | "s_trap"], _) => "trap".to_owned(),
        ([name @ ("s_waitcnt" | "s_nop" | "s_barrier" | "s_sleep")], _) => {
            return b.lower(&format!("llvm.amdgcn.{}", name.replace('_', ".")));
        }
        _ => return None,
    };
    let operand = |text: &&str| match text.strip_prefix('$') {
        Some(number) => b.argument(number.parse::<usize>().ok()?.checked_sub(has_result.into())?),
        None => Some(b.i32(ferry_settings::parse_integer(&text.to_lowercase())? as u32)),
    };
    let values = operands.iter().filter(|it| !it.starts_with('%'));
    let arguments = values.map(operand).collect::<Option<_>>()?;
    let (builder, card) = (Builder::at_end(b.module, b.block()), b.card.clone());
    let inner = Body { b: builder, arguments, result: b.result, card };
    let value = inner.lower(&format!("llvm.{intrinsic}"));
    b.move_to_end(inner.block());
    value
}
