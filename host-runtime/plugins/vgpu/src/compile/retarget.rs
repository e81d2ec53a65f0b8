//! Removes what is true only on a GPU: conventions, and attributes that lowering has made wrong.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{AttributeIndex, Builder, Function, Opcode};

use super::emit;
use crate::card::{Card, Vendor};
use crate::services;

/// Reading a thread's number now reads memory, and polling now lets other threads write it.
const OUTDATED: [&str; 4] = ["memory", "speculatable", "nosync", "nocallback"];

const GPU_SETTINGS: [&str; 5] =
    ["target-cpu", "target-features", "tune-cpu", "denormal-fp-math", "denormal-fp-math-f32"];

pub fn forget_gpu(module: &Module<'_>, card: &Card) {
    module.remove_top_level_assembly();
    // A team stays on one core, which sees its own accesses in order.
    let scopes: &[&str] = match card.vendor {
        Vendor::Nvidia => &["block"],
        Vendor::Amd => &["workgroup", "wavefront", "workgroup-one-as", "wavefront-one-as"],
    };
    for instruction in module.instructions() {
        instruction.forbid_tail_call();
        if instruction.callee().is_some_and(|it| !it.name().starts_with("llvm.")) {
            instruction.set_convention(Function::C_CONVENTION);
            OUTDATED
                .iter()
                .for_each(|name| instruction.remove_attribute(AttributeIndex::Function, name));
        } else if instruction.is(Opcode::UNREACHABLE) {
            // x86-64 would run on into whatever code follows.
            emit::signal(&Builder::before(module, instruction), services::UNREACHABLE);
        } else if scopes.iter().any(|scope| instruction.has_scope(scope)) {
            instruction.limit_to_thread();
        }
    }
    for function in module.definitions() {
        function.set_convention(Function::C_CONVENTION);
        OUTDATED.iter().for_each(|name| function.remove_attribute(AttributeIndex::Function, name));
        GPU_SETTINGS.iter().for_each(|key| function.set_setting(key, None));
        prepare_for_host(function);
    }
}

/// Makes faults in `function` happen, and lets reports and debuggers walk its frame.
pub fn prepare_for_host(function: Function<'_>) {
    const ASYNCHRONOUS: u64 = 2;
    function.add_attribute(AttributeIndex::Function, "uwtable", ASYNCHRONOUS);
    function.add_attribute(AttributeIndex::Function, "null_pointer_is_valid", 0);
    function.set_setting("frame-pointer", Some("all"));
    function.set_setting("probe-stack", Some("inline-asm"));
    // The image's `printf` and `malloc` are its own, whatever LLVM knows of those names.
    function.set_setting("no-builtins", Some(""));
}
