//! The inline assembly that `ptx` has left: empty statements, and AMD's instructions that only wait.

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
    match text.split_whitespace().next().filter(|_| !text.contains([';', '\n'])) {
        Some("s_trap") => b.lower("llvm.trap"),
        Some(name @ ("s_waitcnt" | "s_nop" | "s_barrier" | "s_sleep")) => {
            b.lower(&format!("llvm.amdgcn.{}", name.replace('_', ".")))
        }
        _ if !text.is_empty() => None,
        // Programs use empty assembly to stop the optimiser, and pass a value through it.
        _ if b.result.kind() != TypeKind::Void => b.argument(0).filter(|it| it.ty() == b.result),
        _ => Some(b.nothing()),
    }
}
