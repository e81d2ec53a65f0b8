//! Finds out whether an image needs the host's services, which only the finished code can show.

use ferry_abi::extension::{EXTENSION_SYMBOL, USES_SERVICES_SYMBOL};

use crate::llvm::Module;
use crate::llvm::ir::Value;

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
