//! The maths functions that give a result through a pointer. They are not part of an image, so their
//! stores are checked at the call.

use ferry_jit::llvm::ir::{Instruction, Layout, TypeKind};

/// The index of each argument through which `call` stores, and the bytes that it stores.
pub fn results_in_memory(call: Instruction<'_>, layout: &Layout) -> Vec<(usize, u64)> {
    let callee = call.callee().and_then(|it| it.as_function()).filter(|it| it.is_declaration());
    let (name, arguments) = (callee.map(|it| it.name()).unwrap_or_default(), call.arguments());
    let is_named = |stems: [&str; 2]| stems.iter().any(|stem| name.contains(stem));
    let bytes = match arguments.first() {
        Some(real) if is_named(["sincos", "modf"]) => layout.stored_size(real.ty()),
        Some(_) if is_named(["frexp", "remquo"]) => size_of::<i32>() as u64,
        _ => return Vec::new(),
    };
    let is_pointer = |&index: &usize| matches!(arguments[index].ty().kind(), TypeKind::Pointer(_));
    (0..arguments.len()).filter(is_pointer).map(|index| (index, bytes)).collect()
}
