//! What the library shows its loader. Everything else becomes local, so that no symbol of an image
//! can be confused with one of the host program.

use std::collections::HashMap;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Function, Symbol, Value, Variable};
use ferry_plugin::{Error, Result};

use super::builtins::is_library_function;
use super::emit::IMPORT;
use super::kernels::KernelFacts;
use super::shared::is_shared;
use crate::manifest::{ADDRESSES_SYMBOL, Entry, MANIFEST_SYMBOL, Manifest};

/// Keeps kernels and variables alive through passes, until the table of addresses does.
const ROOTS: &str = "vgpu.roots";

/// The name of the symbol in each slot.
#[derive(Default)]
pub struct Exports(Vec<String>);

impl Exports {
    pub fn add(&mut self, symbol: Symbol<'_>) -> usize {
        self.0.push(symbol.name());
        self.0.len() - 1
    }

    /// Exports the variables that the host may ask for, and so read or write.
    pub fn variables(&mut self, module: &Module<'_>) -> Vec<Entry> {
        for list in ["llvm.used", "llvm.compiler.used"] {
            module.variable(list).inspect(|list| list.erase());
        }
        let layout = module.layout();
        let variables = module.variables().into_iter().map(|it| *it);
        let aliases = module.aliases().into_iter().filter(|it| it.as_function().is_none());
        let visible = |it: &Symbol<'_>| !it.is_local() && !it.is_declaration() && !is_shared(**it);
        let export = |symbol: Symbol<'_>| {
            symbol.as_variable().inspect(|variable| variable.set_constant(false));
            let (name, bytes) = (symbol.name(), layout.size(symbol.content_type()));
            localise(symbol);
            Entry { name, slot: self.add(symbol), bytes }
        };
        variables.chain(aliases).filter(visible).map(export).collect()
    }

    /// Lets `globaldce` remove whatever neither a kernel nor an exported variable needs.
    pub fn keep_only_these(&self, module: &Module<'_>, kernels: &[KernelFacts]) {
        module.symbols().filter(|it| !it.is_declaration()).for_each(localise);
        let kernels = kernels.iter().map(|kernel| kernel.function(module).value());
        let roots: Vec<_> = self.addresses(module).into_iter().chain(kernels).collect();
        module.add_variable(ROOTS, module.pointer_type(0).array_of(&roots));
    }

    /// Exports those of the [`statics`] that the kernels still use, so that a record can hold them.
    pub fn survivors(&mut self, module: &Module<'_>, statics: Vec<(String, u64)>) -> Vec<Entry> {
        let export = |(name, bytes): (String, u64)| {
            let variable = module.variable(&safe_name(&name)).or_else(|| module.variable(&name))?;
            Some(Entry { name, slot: self.add(*variable), bytes })
        };
        statics.into_iter().filter_map(export).collect()
    }

    pub fn imports(&mut self, module: &Module<'_>) -> Vec<Entry> {
        let import = |variable: Variable<'_>| {
            let name = variable.name().strip_prefix(IMPORT)?.to_owned();
            Some(Entry { name, slot: self.add(*variable), bytes: size_of::<usize>() as u64 })
        };
        module.variables().into_iter().filter_map(import).collect()
    }

    pub fn write(&self, module: &Module<'_>, manifest: &Manifest) -> Result<()> {
        module.variable(ROOTS).inspect(|roots| roots.erase());
        let json = serde_json::to_vec(manifest).map_err(|error| Error::Image(error.to_string()))?;
        let table = module.pointer_type(0).array_of(&self.addresses(module));
        for (name, contents) in
            [(ADDRESSES_SYMBOL, table), (MANIFEST_SYMBOL, module.c_string(&json))]
        {
            module.add_variable(&name.to_string_lossy(), contents).set_constant(true);
        }
        Ok(())
    }

    fn addresses<'m>(&self, module: &'m Module<'_>) -> Vec<Value<'m>> {
        let by_name: HashMap<_, _> = module.symbols().map(|it| (it.name(), it)).collect();
        self.0.iter().map(|name| by_name[name].address_as(module.pointer_type(0))).collect()
    }
}

/// The name and size of each variable that is local to the image, and lasts from kernel to kernel.
pub fn statics(module: &Module<'_>) -> Vec<(String, u64)> {
    let layout = module.layout();
    let variables = module.variables().into_iter();
    let lasting = variables.filter(|it| it.is_local() && !it.is_read_only() && !is_shared(***it));
    lasting.map(|it| (it.name(), layout.size(it.content_type()))).collect()
}

/// A local symbol called `sin` or `memcpy` would catch the calls that lowering makes.
fn localise(symbol: Symbol<'_>) {
    if !symbol.is_local() {
        symbol.make_local();
    }
    let name = symbol.name();
    let is_kernel = symbol.as_function().is_some_and(Function::is_kernel);
    if is_library_function(&name) && !is_kernel {
        symbol.set_name(&safe_name(&name));
    }
}

fn safe_name(name: &str) -> String {
    format!("{name}.device")
}
