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
mod taint;
mod term;
mod variables;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{AttributeIndex, Function};
use ferry_plugin_vgpu::events::Probes;
use ferry_runtime::plugin::Result;

pub use variables::PADDED_PREFIX;

pub fn prepare(module: &mut Module<'_>) -> Result<()> {
    variables::pad(module);
    variables::separate_shared(module);
    module.run_passes("globaldce", None)?;
    heap::wrap(module);
    barriers::expose(module);
    promote_locals(module)
}

/// Returns the IR of the helpers that the checks call.
pub fn instrument(probes: &Probes<'_>) -> String {
    let layout = probes.module.layout();
    for function in probes.module.definitions() {
        function::guard(probes, &layout, function);
    }
    helpers::definitions(probes.module)
}

/// Unoptimised code keeps every value in memory. With its locals in registers, a copy into one is no
/// use of the value, just as at `-O2`.
fn promote_locals(module: &mut Module<'_>) -> Result<()> {
    let unoptimised = module
        .definitions()
        .into_iter()
        .filter(|it| it.has_attribute(AttributeIndex::Function, "optnone"));
    let release = |function: Function<'_>| {
        function.remove_attribute(AttributeIndex::Function, "optnone");
        function.name()
    };
    let names: Vec<_> = unoptimised.map(release).collect();
    module.run_passes("always-inline,globaldce,function(sroa<preserve-cfg>)", None)?;
    for function in names.iter().filter_map(|name| module.function(name)) {
        function.add_attribute(AttributeIndex::Function, "optnone", 0);
    }
    Ok(())
}

/// A function's name without the suffix that LLVM gives a copy.
fn plain_name(function: Function<'_>) -> String {
    function.name().split('.').next().unwrap_or_default().to_owned()
}
