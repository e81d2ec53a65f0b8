//! What can be told of an address before the code runs.

use ferry_jit::llvm::ir::{Layout, Origin, TypeKind, Value};

/// NVPTX and AMDGPU agree on these: generic, global, shared, constant and private.
const ORDINARY_ADDRESS_SPACES: [u32; 5] = [0, 1, 3, 4, 5];

/// How an access must be checked.
pub enum Check {
    /// It cannot go wrong.
    None,
    /// Its variable has this size, and is nothing that the host maps.
    Extent(u64),
    Shadow,
}

impl Check {
    /// For an access at `pointer` of `bytes`, or of a size not known yet.
    pub fn of(pointer: Value<'_>, bytes: Option<u64>, layout: &Layout) -> Self {
        let Origin { base, offset, .. } = layout.origin(pointer);
        if bytes == Some(0) || !is_ordinary(pointer) || !is_ordinary(base) {
            return Self::None;
        }
        let (instruction, variable) = (base.as_instruction(), base.as_variable());
        let extent = if let Some(ty) = instruction.and_then(|it| it.allocated_type()) {
            let Some(count) = base.operands()[0].as_integer() else { return Self::None };
            layout.size(ty) * count
        } else if let Some(variable) = variable.filter(|it| !it.is_declaration()) {
            layout.size(variable.content_type())
        } else {
            0
        };
        let end = offset.and_then(|it| u64::try_from(it).ok()?.checked_add(bytes?));
        let callee = instruction.and_then(|it| it.callee()).map(Value::name).unwrap_or_default();
        match extent {
            0 if callee.starts_with("llvm.amdgcn.") && callee.ends_with(".ptr") => Self::None,
            0 => Self::Shadow,
            _ if end.is_some_and(|end| end <= extent) => Self::None,
            _ => Self::Extent(extent),
        }
    }
}

pub fn is_ordinary(pointer: Value<'_>) -> bool {
    matches!(pointer.ty().kind(), TypeKind::Pointer(it) if ORDINARY_ADDRESS_SPACES.contains(&it))
}
