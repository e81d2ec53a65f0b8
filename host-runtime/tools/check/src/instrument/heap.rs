//! Lets the checker stand in a block of its own for each that a kernel allocates.
//!
//! The real allocator still runs, so a heap runs out just when it would have.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{AttributeIndex, Builder, Comparison, Function, Instruction, TypeKind};
use ferry_runtime::abi::extension::marks::OWN_ALLOCATION;

use super::{helpers, plain_name, replace_in};
use crate::guard::Allocator;

/// Smaller shared locals are scalars, of which unoptimised code has a great many.
const SMALLEST_LOCAL_BYTES: u64 = 9;

pub fn wrap(module: &Module<'_>) {
    for call in module.instructions() {
        let Some(callee) = call.callee().and_then(|it| it.as_function()) else { continue };
        let (caller, arguments) = (call.function(), call.arguments());
        // Elsewhere, just one of the two calls for a local may have been inlined.
        let wraps_local = |index: usize| {
            let is_small = |it: u64| it < SMALLEST_LOCAL_BYTES;
            caller.has_attribute(AttributeIndex::Function, "optnone")
                && arguments.get(index).is_some_and(|it| !it.as_integer().is_some_and(is_small))
        };
        let is_pointer = call.ty().kind() == TypeKind::Pointer(0);
        match &*plain_name(callee) {
            "malloc" if is_pointer && call.has_setting(OWN_ALLOCATION) => {
                adopt(module, call, Allocator::Runtime)
            }
            "malloc" if is_pointer => adopt(module, call, Allocator::Program),
            "free" if !arguments.is_empty() => release(module, call, callee),
            "__kmpc_alloc_shared" if wraps_local(0) => adopt(module, call, Allocator::Compiler),
            "__kmpc_free_shared" if wraps_local(1) => release(module, call, callee),
            _ => {}
        }
    }
}

fn adopt<'m>(module: &'m Module<'m>, call: Instruction<'m>, allocator: Allocator) {
    let (b, users, real) = (Builder::after(module, call), call.users(), call.value());
    let allocator = b.i32(allocator as u32);
    let block = match call.arguments().first() {
        Some(&bytes) => {
            let bytes = b.resize(bytes, module.integer_type(64));
            helpers::hook(&b, "adopt", real.ty(), &[real, bytes, allocator])
        }
        None => helpers::hook(&b, "adopt_sized", real.ty(), &[real, allocator]),
    };
    replace_in(users, real, block);
}

/// Makes `call` give back the real block, and do nothing if the pointer is bad.
fn release<'m>(module: &'m Module<'m>, call: Instruction<'m>, callee: Function<'m>) {
    let name = format!("check.release.{}", callee.name());
    let b = Builder::before(module, call);
    b.call_helper(&name, module.void_type(), &call.arguments(), |wrapper, b| {
        wrapper.add_attribute(AttributeIndex::Function, "alwaysinline", 0);
        let mut arguments = wrapper.parameters();
        let real = helpers::hook(b, "release", arguments[0].ty(), &arguments[..1]);
        arguments[0] = real;
        let is_block = b.compare(Comparison::NotEqual, real, real.ty().zero());
        b.when(is_block, || _ = b.call(callee, &arguments));
        b.ret(None);
    });
    call.erase();
}
