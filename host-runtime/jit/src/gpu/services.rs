//! What only an image's finished code can show of its need for the host's services.

use std::mem::offset_of;

use ferry_abi::extension::marks::OWN_ALLOCATION;
use ferry_abi::extension::ring::{Header, NULL_MALLOC};
use ferry_abi::extension::{EXTENSION_SYMBOL, Extension, USES_SERVICES_SYMBOL};

use crate::llvm::Module;
use crate::llvm::ir::{AtomicOperation, Builder, Comparison, Opcode, TypeKind, Value};

/// Makes the program's calls of `malloc` tell the host when they fail, so that it can explain a fault
/// that follows. The device runtime checks its own calls.
pub fn note_null_mallocs(module: &Module<'_>) {
    let Some(extension) = module.variable(&EXTENSION_SYMBOL.to_string_lossy()) else { return };
    // LLVM gives a copy of a function a suffix.
    let is_malloc = |name: String| name.split('.').next() == Some("malloc");
    let mallocs = module.functions().into_iter().filter(|it| is_malloc(it.name()));
    for call in mallocs.flat_map(|it| it.calls()) {
        if call.has_setting(OWN_ALLOCATION) || call.ty().kind() != TypeKind::Pointer(0) {
            continue;
        }
        let b = Builder::after(module, call);
        let is_null = b.compare(Comparison::Equal, call.value(), call.ty().zero());
        b.call_helper("__ferry_note_malloc", module.void_type(), &[is_null], |helper, b| {
            b.when(helper.parameters()[0], || {
                let field = b.i64(offset_of!(Extension, resources.reports) as u64);
                let ring = b.load(field.ty(), b.offset(extension.value(), field)).value();
                b.when(b.compare(Comparison::NotEqual, ring, b.i64(0)), || {
                    let ring = b.cast(Opcode::INT_TO_PTR, ring, module.pointer_type(0));
                    let dropped = b.offset(ring, b.i64(offset_of!(Header, dropped) as u64));
                    b.atomic(AtomicOperation::Or, dropped, b.i64(NULL_MALLOC));
                });
            });
            b.ret(None);
        });
    }
}

/// Stops an image from asking for a heap and rings, if none of its code could find them. It then
/// costs no pinned memory, and its launches are not drained.
pub fn waive_unused_services(module: &Module<'_>) {
    let [extension, request] = [EXTENSION_SYMBOL, USES_SERVICES_SYMBOL]
        .map(|name| module.variable(&name.to_string_lossy()));
    if let Some((extension, request)) = extension.zip(request)
        && !is_reachable(extension.value())
    {
        // It stays, because `llvm.used` lists it, but the host no longer finds it.
        request.set_name("__ferry_uses_no_services");
    }
}

/// Whether code can get at `value`. LLVM's own lists only keep it in the image.
fn is_reachable(value: Value<'_>) -> bool {
    value.users().into_iter().any(|user| {
        if user.is_compound_constant() {
            is_reachable(user)
        } else {
            user.as_variable().is_none_or(|it| !it.name().starts_with("llvm."))
        }
    })
}
