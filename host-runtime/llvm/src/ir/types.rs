//! Types, their constants and their sizes.

use std::ptr;

use super::Value;
use crate::enums;
use crate::sys::Ref;

handle! {
    /// A type.
    Type
}

/// What sort of type a [`Type`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TypeKind {
    /// No value.
    Void,
    /// An integer of so many bits.
    Integer(u32),
    /// An IEEE number of 16, 32 or 64 bits.
    Float(u32),
    /// A pointer into this address space.
    Pointer(u32),
    /// A structure.
    Structure,
    /// An array of this length.
    Array(u64),
    /// A vector of this length.
    Vector(u32),
    /// Anything else.
    Other,
}

impl<'m> Type<'m> {
    /// What sort of type it is.
    pub fn kind(self) -> TypeKind {
        match llvm!(GetTypeKind(self.0)) {
            enums::VoidTypeKind => TypeKind::Void,
            enums::HalfTypeKind => TypeKind::Float(16),
            enums::FloatTypeKind => TypeKind::Float(32),
            enums::DoubleTypeKind => TypeKind::Float(64),
            enums::IntegerTypeKind => TypeKind::Integer(llvm!(GetIntTypeWidth(self.0))),
            enums::StructTypeKind => TypeKind::Structure,
            enums::ArrayTypeKind => TypeKind::Array(llvm!(GetArrayLength2(self.0))),
            enums::PointerTypeKind => TypeKind::Pointer(llvm!(GetPointerAddressSpace(self.0))),
            enums::VectorTypeKind => TypeKind::Vector(llvm!(GetVectorSize(self.0))),
            _ => TypeKind::Other,
        }
    }

    /// A structure's members, an array's or vector's element, or a function's result and parameters.
    pub fn parts(self) -> Vec<Self> {
        let mut parts = vec![ptr::null_mut(); llvm!(GetNumContainedTypes(self.0)) as usize];
        llvm!(GetSubtypes(self.0, parts.as_mut_ptr()));
        parts.into_iter().map(Self::new).collect()
    }

    /// As IR writes it.
    pub fn text(self) -> String {
        let text = llvm!(PrintTypeToString(self.0));
        // SAFETY: the message is ours to free.
        unsafe { crate::sys::take_message(text) }
    }

    /// An array of this type.
    pub fn array(self, length: u64) -> Self {
        Self::new(llvm!(ArrayType2(self.0, length)))
    }

    /// A vector of this type.
    pub fn vector(self, length: u32) -> Self {
        Self::new(llvm!(VectorType(self.0, length)))
    }

    /// The type of functions that return this type.
    pub fn function(self, parameters: &[Self]) -> Self {
        let count = parameters.len() as u32;
        Self::new(llvm!(FunctionType(self.0, parameters.as_ptr().cast(), count, 0)))
    }

    /// The low bits of `value`, as a constant of this integer type.
    pub fn integer(self, value: u64) -> Value<'m> {
        let TypeKind::Integer(bits) = self.kind() else { panic!("not an integer type") };
        let value = value & (u64::MAX >> 64u32.saturating_sub(bits));
        Value::new(llvm!(ConstInt(self.0, value, 0)))
    }

    /// A constant of this floating-point type.
    pub fn real(self, value: f64) -> Value<'m> {
        Value::new(llvm!(ConstReal(self.0, value)))
    }

    /// The constant of this pointer type that holds the integer constant `address`.
    pub fn pointer(self, address: Value<'m>) -> Value<'m> {
        Value::new(llvm!(ConstIntToPtr(address.0, self.0)))
    }

    /// The constant whose bits are all zero.
    pub fn zero(self) -> Value<'m> {
        Value::new(llvm!(ConstNull(self.0)))
    }

    /// The constant that stands for no value in particular.
    pub fn poison(self) -> Value<'m> {
        Value::new(llvm!(GetPoison(self.0)))
    }

    /// A constant array of `elements`, which have this type.
    pub fn array_of(self, elements: &[Value<'m>]) -> Value<'m> {
        Value::new(llvm!(ConstArray2(self.0, elements.as_ptr().cast(), elements.len() as u64)))
    }
}

/// How one target lays types out in memory. It outlives a change of the module's target.
pub struct Layout(pub(super) Ref);

impl Layout {
    /// The distance between two elements of an array of `ty`.
    pub fn size(&self, ty: Type<'_>) -> u64 {
        llvm!(ABISizeOfType(self.0, ty.0))
    }

    /// The bytes that a load or store of `ty` touches.
    pub fn stored_size(&self, ty: Type<'_>) -> u64 {
        llvm!(StoreSizeOfType(self.0, ty.0))
    }

    /// The alignment of `ty`.
    pub fn alignment(&self, ty: Type<'_>) -> u64 {
        llvm!(ABIAlignmentOfType(self.0, ty.0)).into()
    }

    /// Where a member of `structure` starts.
    pub fn offset(&self, structure: Type<'_>, member: usize) -> u64 {
        llvm!(OffsetOfElement(self.0, structure.0, member as u32))
    }
}

impl Drop for Layout {
    fn drop(&mut self) {
        llvm!(DisposeTargetData(self.0));
    }
}
