//! What `requires` directives have asked of the whole process.

use std::sync::atomic::{AtomicBool, Ordering};

use ferry_abi::registration::Requires;

static UNIFIED_MEMORY: AtomicBool = AtomicBool::new(false);

pub fn add(requires: Requires) {
    if requires.contains(Requires::UNIFIED_SHARED_MEMORY) {
        UNIFIED_MEMORY.store(true, Ordering::Relaxed);
    }
}

#[inline]
pub fn has_unified_memory() -> bool {
    UNIFIED_MEMORY.load(Ordering::Relaxed)
}
