//! What can be told of an address before the code runs.

use ferry_jit::llvm::ir::{Layout, Opcode, Type, TypeKind, Value};

/// NVPTX and AMDGPU agree on these: generic, global, shared, constant and private.
const ORDINARY_ADDRESS_SPACES: [u32; 5] = [0, 1, 3, 4, 5];

pub struct Address<'m> {
    pub pointer: Value<'m>,
    /// The pointer that it is an offset from.
    pub base: Value<'m>,
    /// That offset, if it is constant.
    offset: Option<i64>,
    /// The smallest step that a variable index takes, or zero.
    pub stride: u64,
}

/// How an access must be checked.
pub enum Check {
    /// It cannot go wrong.
    None,
    /// Its variable has this size, and is nothing that the host maps.
    Extent(u64),
    Shadow,
}

impl<'m> Address<'m> {
    pub fn of(pointer: Value<'m>, layout: &Layout) -> Self {
        let mut address = Self { pointer, base: pointer, offset: Some(0), stride: 0 };
        while let Some(Opcode::GET_ELEMENT_PTR | Opcode::ADDRSPACE_CAST) = address.base.opcode() {
            let operands = address.base.operands();
            if let Some(ty) = address.base.stepped_type() {
                address.step(ty, &operands[1..], layout);
            }
            address.base = operands[0];
        }
        address
    }

    fn step(&mut self, ty: Type<'m>, indices: &[Value<'m>], layout: &Layout) {
        let mut ty = ty.array(0);
        for &index in indices {
            let constant = signed(index);
            let distance = if let (TypeKind::Structure, Some(member)) = (ty.kind(), constant) {
                let offset = layout.offset(ty, member as usize);
                ty = ty.parts()[member as usize];
                Some(offset as i64)
            } else {
                ty = ty.parts()[0];
                let size = layout.size(ty);
                if constant.is_none() && (self.stride == 0 || size < self.stride) {
                    self.stride = size;
                }
                constant.and_then(|index| index.checked_mul(size as i64))
            };
            self.offset = self.offset.zip(distance).and_then(|(a, b)| a.checked_add(b));
        }
    }

    /// The check for an access of `bytes`, or of a size not known yet.
    pub fn check(&self, bytes: Option<u64>, layout: &Layout) -> Check {
        let is_ordinary = |pointer: Value<'_>| matches!(pointer.ty().kind(), TypeKind::Pointer(it) if ORDINARY_ADDRESS_SPACES.contains(&it));
        if bytes == Some(0) || !is_ordinary(self.pointer) || !is_ordinary(self.base) {
            return Check::None;
        }
        let (instruction, variable) = (self.base.as_instruction(), self.base.as_variable());
        let extent = if let Some(ty) = instruction.and_then(|it| it.allocated_type()) {
            let Some(count) = self.base.operands()[0].as_integer() else { return Check::None };
            layout.size(ty) * count
        } else if let Some(variable) = variable.filter(|it| !it.is_declaration()) {
            layout.size(variable.content_type())
        } else {
            0
        };
        let end = self.offset.and_then(|it| u64::try_from(it).ok()?.checked_add(bytes?));
        let callee = instruction.and_then(|it| it.callee()).map(Value::name).unwrap_or_default();
        match extent {
            0 if callee.starts_with("llvm.amdgcn.") && callee.ends_with(".ptr") => Check::None,
            0 => Check::Shadow,
            _ if end.is_some_and(|end| end <= extent) => Check::None,
            _ => Check::Extent(extent),
        }
    }
}

fn signed(constant: Value<'_>) -> Option<i64> {
    let (value, TypeKind::Integer(bits)) = (constant.as_integer()?, constant.ty().kind()) else {
        return None;
    };
    Some((value << (64 - bits)).cast_signed() >> (64 - bits))
}
