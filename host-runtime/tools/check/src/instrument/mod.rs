//! Adds the checks to an image.
//!
//! Each access tests its shadow inline, and calls the checker only if that is not as usual. A bad
//! load is not yet a finding: it gives a [`Label`](crate::guard::Label), which `taint` carries beside
//! the value until that reaches a branch, an address, a call or memory.

mod address;
mod barriers;
mod function;
mod heap;
mod helpers;
pub mod host;
mod host_calls;
mod locals;
mod races;
mod spin_locks;
mod taint;
mod term;
mod variables;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Function, Value};
use ferry_plugin_vgpu::events::Probes;
use ferry_runtime::abi::environment::KERNEL_ENVIRONMENT_SUFFIX;
use ferry_runtime::abi::extension::marks::HAS_MARKS;
use ferry_runtime::plugin::Result;

use crate::report::{Checks, Kind};
pub use ferry_runtime::abi::extension::marks::RUNTIME_CRATE;
use races::Races;
pub use variables::PADDED_PREFIX;

/// A variable in each image whose device runtime does not say which accesses are its own.
pub const UNMARKED: &str = "check.unmarked";

pub fn prepare(module: &mut Module<'_>, checks: Checks) -> Result<()> {
    variables::pad(module);
    variables::separate_shared(module);
    module.run_passes("globaldce", None)?;
    heap::wrap(module);
    barriers::expose(module);
    if checks.has(Kind::UninitializedRead) {
        locals::add_twins(module);
    }
    // A copy into a local is then no use of the value, just as at `-O2`.
    module.promote_locals()?;
    locals::remove_markers(module, |unset| unset.as_integer() == Some(0));
    Ok(())
}

/// Returns the IR of the helpers that the checks call.
pub fn instrument(probes: &Probes<'_>, checks: Checks) -> String {
    let (module, layout) = (probes.module, probes.module.layout());
    let is_marked = !has_runtime(module) || !module.named_metadata(HAS_MARKS).is_empty();
    if !is_marked {
        module.add_variable(UNMARKED, module.integer_type(8).zero());
    }
    let races = is_marked.then(|| Races::new(probes, &layout, checks.finds_races()));
    for function in module.definitions() {
        function::guard(probes, races.as_ref(), &layout, function);
    }
    locals::remove_markers(module, |_| true);
    if checks.finds_races() {
        probes.deal_chunks();
    }
    races.inspect(|_| spin_locks::announce(probes));
    helpers::definitions(module)
}

fn has_runtime(module: &Module<'_>) -> bool {
    module.variables().iter().any(|it| it.name().ends_with(KERNEL_ENVIRONMENT_SUFFIX))
}

/// Makes those `users` of `old` use `new`.
fn replace_in<'m>(users: Vec<Value<'m>>, old: Value<'m>, new: Value<'m>) {
    for user in users.into_iter().filter_map(Value::as_instruction) {
        for (index, _) in user.operands().iter().enumerate().filter(|(_, it)| **it == old) {
            user.set_operand(index, new);
        }
    }
}

/// A function's name without the suffix that LLVM gives a copy.
fn plain_name(function: Function<'_>) -> String {
    function.name().split('.').next().unwrap_or_default().to_owned()
}
