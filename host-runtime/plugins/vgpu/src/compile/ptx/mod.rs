//! Turns inline PTX into ordinary IR, by the meaning that NVIDIA's PTX manual gives each instruction.
//!
//! This comes before tools see the code, so they hear of its accesses and barriers as of any others. A
//! statement with any instruction or modifier that is unknown stays as it is, and is refused later.

mod floats;
mod integers;
mod memory;
mod minifloats;
mod syntax;
mod warps;
mod writer;

use std::collections::BTreeMap;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Builder, Instruction, TypeKind};
use ferry_plugin::Result;

use writer::Signature;

/// The text of `call`, its constraints and its types, if it is inline assembly that does anything.
fn statement(call: Instruction<'_>) -> Option<(String, Signature)> {
    let callee = call.callee()?;
    let text = callee.as_assembly().filter(|it| !it.trim().is_empty())?;
    let results = match call.ty().kind() {
        TypeKind::Void => Vec::new(),
        TypeKind::Structure => call.ty().parts(),
        _ => vec![call.ty()],
    };
    let signature = Signature {
        constraints: callee.assembly_constraints()?,
        result: call.ty().text(),
        outputs: results.into_iter().map(|it| it.text()).collect(),
        inputs: call.arguments().into_iter().map(|it| it.ty().text()).collect(),
    };
    Some((text, signature))
}

pub fn translate(module: &mut Module<'_>) -> Result<()> {
    let all = module.instructions().into_iter().filter_map(statement);
    let names = BTreeMap::from_iter(all.zip(0..).map(|(it, number)| (it, format!("ptx.{number}"))));
    if names.is_empty() {
        return Ok(());
    }
    for ((text, signature), name) in &names {
        // LLVM refuses the name of a special register that it does not know.
        writer::function(name, text, signature).inspect(|it| _ = module.link_text(it));
    }
    for call in module.instructions() {
        if let Some(function) = statement(call).and_then(|it| module.function(&names[&it])) {
            function.make_local();
            call.replace_with(Builder::before(module, call).call(function, &call.arguments()));
        }
    }
    module.run_passes("function(sroa<preserve-cfg>),always-inline", None)
}
