//! What a module needs from others, and offers to them.

use super::Module;
use super::ir::{Symbol, TypeKind};

impl Module<'_> {
    /// The functions that the module uses and does not define, intrinsics included.
    pub fn needed_functions(&self) -> Vec<String> {
        self.functions().into_iter().filter(|it| is_needed(**it)).map(|it| it.name()).collect()
    }

    /// The variables that the module uses and does not define.
    pub fn needed_variables(&self) -> Vec<String> {
        const SHARED_MEMORY: TypeKind = TypeKind::Pointer(3);
        // Dynamic shared memory is declared and never defined.
        let variables = self.variables().into_iter().filter(|it| it.ty().kind() != SHARED_MEMORY);
        variables.filter(|it| is_needed(**it)).map(|it| it.name()).collect()
    }

    /// Renames the function `old`. No other is called `new`.
    pub fn rename_function(&mut self, old: &str, new: &str) {
        if let Some(function) = self.function(old) {
            function.set_name(new);
        }
    }

    /// Makes the module a library, of which a link takes only the functions that it needs.
    pub fn make_library(&mut self) {
        for function in self.definitions() {
            function.link_on_demand();
        }
    }

    /// Drops each function's own choice of processor, so that the code generator's holds.
    pub fn forget_processor(&self) {
        for function in self.functions() {
            function.set_setting("target-cpu", None);
            function.set_setting("target-features", None);
        }
    }
}

fn is_needed(symbol: Symbol<'_>) -> bool {
    symbol.is_declaration() && symbol.is_used()
}
