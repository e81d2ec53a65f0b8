//! Turns the symbols that monitors supply into imports.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Place, Symbol};

use super::emit;
use crate::monitor::SYMBOL_PREFIX;

pub fn import(module: &Module<'_>) {
    let is_supplied = |it: Symbol<'_>| it.is_declaration() && it.name().starts_with(SYMBOL_PREFIX);
    for declared in module.functions().into_iter().filter(|it| is_supplied(**it)) {
        let name = declared.name();
        let (function, b) = emit::helper(module, &name, declared.content_type());
        function.add_attribute(Place::Function, "alwaysinline", 0);
        b.ret(Some(emit::call(&b, &name, function.result_type(), &function.parameters())));
        // Calls that were merged would have no one source line.
        emit::thunk(module, &name).inspect(|it| it.add_attribute(Place::Function, "nomerge", 0));
        if declared.has_attribute(Place::Function, "cold") {
            emit::mark_rare(module, &name);
        }
        declared.replace_uses_with(function.value());
        declared.erase();
    }
    for variable in module.variables().into_iter().filter(|it| is_supplied(**it)) {
        variable.set_initialiser(variable.content_type().zero());
        variable.make_local();
        variable.set_name(&format!("{}{}", emit::IMPORT, variable.name()));
    }
}
