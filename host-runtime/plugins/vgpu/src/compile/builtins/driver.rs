//! Traps, clocks, and the functions that a GPU's driver supplies.

use ferry_jit::llvm::ir::Value;

use super::Body;
use crate::compile::emit;
use crate::services;

pub fn lower<'m>(b: &Body<'m>, name: &str) -> Option<Value<'m>> {
    let (pointer, void) = (b.module.pointer_type(0), b.module.void_type());
    let [int, long] = [32, 64].map(|bits| b.module.integer_type(bits));
    let (result, parameters) = match name {
        "llvm.trap" | "llvm.debugtrap" | "llvm.ubsantrap" | "abort" => {
            return Some(emit::signal(b, services::TRAP));
        }
        "llvm.readcyclecounter" | "llvm.readsteadycounter" => return Some(b.clock()),
        "malloc" => (pointer, vec![long]),
        "free" => (void, vec![pointer]),
        "vprintf" => (int, vec![pointer, pointer]),
        "__assertfail" | "__assert_fail" => (void, vec![pointer, pointer, int, pointer]),
        _ => return None,
    };
    let argument = |(index, ty)| Some(b.convert(b.argument(index)?, ty));
    let arguments: Option<Vec<_>> = parameters.into_iter().enumerate().map(argument).collect();
    Some(emit::call(b, name, result, &arguments?))
}
