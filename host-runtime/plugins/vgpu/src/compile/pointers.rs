//! Keeps the meaning of AMDGPU's 32-bit pointers on a machine where all have 64 bits.
//!
//! In a register, a pointer to shared or private memory is a whole address. In memory or as an
//! integer it is an offset into its window, with all ones for null, and so is as large as the
//! image expects.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{
    Builder, Comparison, Instruction, Layout, Opcode, Step, Type, TypeKind, Value,
};

use super::emit::{self, register};
use super::shared;

const PRIVATE_ADDRESS_SPACE: u32 = 5;

struct Widening<'a, 'm> {
    module: &'m Module<'m>,
    gpu: &'a Layout,
    host: Layout,
}

pub fn widen(module: &Module<'_>, gpu: &Layout) {
    let widening = Widening { module, gpu, host: module.layout() };
    for instruction in module.instructions() {
        widening.rewrite(instruction);
    }
}

impl<'m> Widening<'_, 'm> {
    fn rewrite(&self, instruction: Instruction<'m>) {
        let builder = || Builder::before(self.module, instruction);
        let (ty, operand) = (instruction.ty(), |index: usize| instruction.operands()[index]);
        match instruction.opcode() {
            Some(Opcode::LOAD) if self.holds_narrow(ty) => {
                instruction.replace_with(self.load(&builder(), ty, operand(0), instruction));
            }
            Some(Opcode::STORE) if self.holds_narrow(operand(0).ty()) => {
                self.store(&builder(), operand(0), operand(1), instruction);
                instruction.erase();
            }
            Some(Opcode::INT_TO_PTR) if self.holds_narrow(ty) => {
                let b = builder();
                instruction
                    .replace_with(each(&b, operand(0), ty, |it, ty| from_offset(&b, it, ty)));
            }
            Some(Opcode::PTR_TO_INT | Opcode::PTR_TO_ADDR)
                if self.holds_narrow(operand(0).ty()) =>
            {
                let b = builder();
                let convert = |pointer, ty| b.resize(to_offset(&b, pointer), ty);
                instruction.replace_with(each(&b, operand(0), ty, convert));
            }
            Some(Opcode::GET_ELEMENT_PTR) => self.rewrite_element(instruction),
            _ => {}
        }
    }

    fn holds_narrow(&self, ty: Type<'m>) -> bool {
        match ty.kind() {
            TypeKind::Pointer(shared::ADDRESS_SPACE | PRIVATE_ADDRESS_SPACE) => {
                self.gpu.size(ty) == 4
            }
            _ => ty.parts().into_iter().any(|part| self.holds_narrow(part)),
        }
    }

    /// Whether x86-64 would lay `ty` out differently.
    fn differs(&self, ty: Type<'m>) -> bool {
        let moved = |member| self.gpu.offset(ty, member) != self.host.offset(ty, member);
        let parts = ty.parts();
        self.gpu.size(ty) != self.host.size(ty)
            || ty.kind() == TypeKind::Structure && (0..parts.len()).any(moved)
            || parts.into_iter().any(|part| self.differs(part))
    }

    /// The type and offset of each member of an aggregate or vector.
    fn members(&self, ty: Type<'m>) -> Vec<(Type<'m>, u64)> {
        let length = match ty.kind() {
            TypeKind::Array(length) => length as usize,
            TypeKind::Vector(length) => length as usize,
            _ => ty.parts().len(),
        };
        (0..length).map(|index| self.gpu.member(ty, index)).collect()
    }

    fn load(
        &self,
        b: &Builder<'m>,
        ty: Type<'m>,
        at: Value<'m>,
        like: Instruction<'m>,
    ) -> Value<'m> {
        let plain = |ty| unaligned_like(b.load(ty, at), like);
        if !self.holds_narrow(ty) {
            return plain(ty);
        }
        if let TypeKind::Pointer(_) = ty.kind() {
            return from_offset(b, plain(self.module.integer_type(32)), ty);
        }
        let member = |(ty, offset)| self.load(b, ty, b.offset(at, b.i64(offset)), like);
        b.assemble(ty, &self.members(ty).into_iter().map(member).collect::<Vec<_>>())
    }

    fn store(&self, b: &Builder<'m>, value: Value<'m>, at: Value<'m>, like: Instruction<'m>) {
        if !self.holds_narrow(value.ty()) {
            unaligned_like(b.store(value, at), like);
        } else if let TypeKind::Pointer(_) = value.ty().kind() {
            unaligned_like(b.store(to_offset(b, value), at), like);
        } else {
            for ((_, offset), index) in self.members(value.ty()).into_iter().zip(0..) {
                self.store(b, b.extract(value, index), b.offset(at, b.i64(offset)), like);
            }
        }
    }

    /// Steps through a type in bytes, as the GPU would.
    fn rewrite_element(&self, instruction: Instruction<'m>) {
        let is_scalar = matches!(instruction.ty().kind(), TypeKind::Pointer(_));
        if !is_scalar || !instruction.stepped_type().is_some_and(|ty| self.differs(ty)) {
            return;
        }
        let b = Builder::before(self.module, instruction);
        let distance = |step| match step {
            Step::Member { offset } => b.i64(offset),
            Step::Element { index, bytes } => {
                let index = b.resize_signed(index, self.module.integer_type(64));
                b.with_constant(Opcode::MUL, index, bytes)
            }
        };
        let distances = self.gpu.steps(instruction.value()).into_iter().map(distance);
        instruction
            .replace_with(distances.fold(instruction.operands()[0], |at, it| b.offset(at, it)));
    }
}

/// A part of an access is as aligned as a narrow pointer, at best.
fn unaligned_like<'m>(part: Instruction<'m>, whole: Instruction<'m>) -> Value<'m> {
    part.access_like(whole);
    part.set_alignment(if whole.is_atomic() { 4 } else { 1 });
    part.value()
}

/// Converts a scalar, or each element of a vector, to `ty`.
fn each<'m>(
    b: &Builder<'m>,
    value: Value<'m>,
    ty: Type<'m>,
    convert: impl Fn(Value<'m>, Type<'m>) -> Value<'m>,
) -> Value<'m> {
    let TypeKind::Vector(length) = ty.kind() else { return convert(value, ty) };
    let element = |index| convert(b.extract(value, index), ty.parts()[0]);
    b.assemble(ty, &(0..length).map(element).collect::<Vec<_>>())
}

fn window<'m>(b: &Builder<'m>, pointer: Type<'m>) -> Value<'m> {
    let is_shared = pointer.kind() == TypeKind::Pointer(shared::ADDRESS_SPACE);
    emit::read_pointer(b, if is_shared { register!(shared.start) } else { register!(stack.start) })
}

fn from_offset<'m>(b: &Builder<'m>, offset: Value<'m>, ty: Type<'m>) -> Value<'m> {
    let offset = b.resize(offset, b.module.integer_type(32));
    let address = b.offset(window(b, ty), b.resize(offset, b.module.integer_type(64)));
    let is_null = b.compare(Comparison::Equal, offset, b.i32(u32::MAX));
    b.resize(b.select(is_null, address.ty().zero(), address), ty)
}

fn to_offset<'m>(b: &Builder<'m>, pointer: Value<'m>) -> Value<'m> {
    let number = |pointer| b.cast(Opcode::PTR_TO_INT, pointer, b.module.integer_type(32));
    let offset = b.binary(Opcode::SUB, number(pointer), number(window(b, pointer.ty())));
    b.select(b.compare(Comparison::Equal, pointer, pointer.ty().zero()), b.i32(u32::MAX), offset)
}
