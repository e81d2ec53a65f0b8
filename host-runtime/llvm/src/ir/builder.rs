//! Making instructions.

use std::ffi::c_char;
use std::ptr;

use super::{Block, Function, Instruction, Opcode, Type, TypeKind, Value};
use crate::Module;
use crate::enums;
use crate::sys::Ref;

const UNNAMED: *const c_char = c"".as_ptr();

/// A comparison of integers or pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum Comparison {
    /// `eq`.
    Equal = enums::IntEQ,
    /// `ne`.
    NotEqual = enums::IntNE,
    /// `ult`.
    Below = enums::IntULT,
    /// `ule`.
    BelowOrEqual = enums::IntULE,
    /// `slt`.
    Less = enums::IntSLT,
    /// `sle`.
    LessOrEqual = enums::IntSLE,
}

/// What an `atomicrmw` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum AtomicOperation {
    /// `xchg`.
    Exchange = enums::AtomicRMWBinOpXchg,
    /// `add`.
    Add = enums::AtomicRMWBinOpAdd,
    /// `and`.
    And = enums::AtomicRMWBinOpAnd,
    /// `or`.
    Or = enums::AtomicRMWBinOpOr,
    /// `xor`.
    Xor = enums::AtomicRMWBinOpXor,
    /// `max`.
    Max = enums::AtomicRMWBinOpMax,
    /// `min`.
    Min = enums::AtomicRMWBinOpMin,
    /// `fadd`.
    FloatAdd = enums::AtomicRMWBinOpFAdd,
    /// `uinc_wrap`.
    WrappingIncrement = enums::AtomicRMWBinOpUIncWrap,
    /// `udec_wrap`.
    WrappingDecrement = enums::AtomicRMWBinOpUDecWrap,
}

/// Inserts instructions at one place. Operations on constants give constants instead.
pub struct Builder<'m> {
    raw: Ref,
    /// The module that it builds in.
    pub module: &'m Module<'m>,
}

impl<'m> Builder<'m> {
    fn new(module: &'m Module<'m>) -> Self {
        Self { raw: llvm!(CreateBuilderInContext(module.context.raw)), module }
    }

    /// Builds at the end of `block`, with no source location.
    pub fn at_end(module: &'m Module<'m>, block: Block<'m>) -> Self {
        let builder = Self::new(module);
        builder.move_to_end(block);
        builder
    }

    /// Builds before `instruction`, with its source location.
    pub fn before(module: &'m Module<'m>, instruction: Instruction<'m>) -> Self {
        let builder = Self::new(module);
        llvm!(PositionBuilderBefore(builder.raw, instruction.raw()));
        builder.locate_at(Some(instruction));
        builder
    }

    /// Builds at the start of `block`, which is not empty. That is before any debug record, as a
    /// `phi` must be.
    pub fn at_start(module: &'m Module<'m>, block: Block<'m>) -> Self {
        let (builder, first) = (Self::new(module), block.instructions()[0]);
        llvm!(PositionBuilderBeforeInstrAndDbgRecords(builder.raw, first.raw()));
        builder
    }

    /// Builds after `instruction`, with its source location. It is no `phi` and ends no block.
    pub fn after(module: &'m Module<'m>, instruction: Instruction<'m>) -> Self {
        let builder = Self::before(module, instruction.next().expect("it ends no block"));
        builder.locate_at(Some(instruction));
        builder
    }

    /// Gives what follows the source location of `instruction`, or none.
    pub fn locate_at(&self, instruction: Option<Instruction<'m>>) {
        let location = instruction.map(|it| llvm!(InstructionGetDebugLoc(it.raw())));
        llvm!(SetCurrentDebugLocation2(self.raw, location.unwrap_or(ptr::null_mut())));
    }

    /// Goes on at the end of `block`.
    pub fn move_to_end(&self, block: Block<'m>) {
        llvm!(PositionBuilderAtEnd(self.raw, block.0));
    }

    /// The block that it builds in.
    pub fn block(&self) -> Block<'m> {
        Block::new(llvm!(GetInsertBlock(self.raw)))
    }

    /// Moves an existing instruction here.
    pub fn adopt(&self, instruction: Instruction<'m>) {
        llvm!(InstructionRemoveFromParent(instruction.raw()));
        llvm!(InsertIntoBuilder(self.raw, instruction.raw()));
    }

    /// An `i32` constant.
    pub fn i32(&self, value: u32) -> Value<'m> {
        self.module.integer_type(32).integer(value.into())
    }

    /// An `i64` constant.
    pub fn i64(&self, value: u64) -> Value<'m> {
        self.module.integer_type(64).integer(value)
    }

    /// `alloca`.
    pub fn alloca(&self, ty: Type<'m>) -> Instruction<'m> {
        Instruction::new(llvm!(BuildAlloca(self.raw, ty.0, UNNAMED)))
    }

    /// `load`.
    pub fn load(&self, ty: Type<'m>, address: Value<'m>) -> Instruction<'m> {
        Instruction::new(llvm!(BuildLoad2(self.raw, ty.0, address.0, UNNAMED)))
    }

    /// `store`.
    pub fn store(&self, value: Value<'m>, address: Value<'m>) -> Instruction<'m> {
        Instruction::new(llvm!(BuildStore(self.raw, value.0, address.0)))
    }

    /// Copies `bytes` between addresses of any alignment.
    pub fn copy(&self, to: Value<'m>, from: Value<'m>, bytes: Value<'m>) {
        llvm!(BuildMemCpy(self.raw, to.0, 1, from.0, 1, bytes.0));
    }

    /// `getelementptr`.
    pub fn element(&self, ty: Type<'m>, base: Value<'m>, indices: &[Value<'m>]) -> Value<'m> {
        let (start, count) = (indices.as_ptr().cast(), indices.len() as u32);
        Value::new(llvm!(BuildGEP2(self.raw, ty.0, base.0, start, count, UNNAMED)))
    }

    /// The address `bytes` after `base`.
    pub fn offset(&self, base: Value<'m>, bytes: Value<'m>) -> Value<'m> {
        self.element(self.module.integer_type(8), base, &[bytes])
    }

    /// Arithmetic or logic.
    pub fn binary(&self, opcode: Opcode, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        assert!(opcode.is_binary());
        Value::new(llvm!(BuildBinOp(self.raw, opcode.0, left.0, right.0, UNNAMED)))
    }

    /// Arithmetic or logic with an integer constant on the right.
    pub fn with_constant(&self, opcode: Opcode, left: Value<'m>, right: u64) -> Value<'m> {
        self.binary(opcode, left, left.ty().integer(right))
    }

    /// A conversion.
    pub fn cast(&self, opcode: Opcode, value: Value<'m>, ty: Type<'m>) -> Value<'m> {
        assert!(opcode.is_cast());
        Value::new(llvm!(BuildCast(self.raw, opcode.0, value.0, ty.0, UNNAMED)))
    }

    /// Converts an unsigned integer, a floating-point number or a pointer to another of its sort.
    pub fn resize(&self, value: Value<'m>, ty: Type<'m>) -> Value<'m> {
        Value::new(match ty.kind() {
            TypeKind::Float(_) => llvm!(BuildFPCast(self.raw, value.0, ty.0, UNNAMED)),
            TypeKind::Pointer(_) => llvm!(BuildPointerCast(self.raw, value.0, ty.0, UNNAMED)),
            _ => llvm!(BuildIntCast2(self.raw, value.0, ty.0, 0, UNNAMED)),
        })
    }

    /// Converts a signed integer to another width.
    pub fn resize_signed(&self, value: Value<'m>, ty: Type<'m>) -> Value<'m> {
        Value::new(llvm!(BuildIntCast2(self.raw, value.0, ty.0, 1, UNNAMED)))
    }

    /// `icmp`.
    pub fn compare(&self, how: Comparison, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        Value::new(llvm!(BuildICmp(self.raw, how as u32, left.0, right.0, UNNAMED)))
    }

    /// `select`.
    pub fn select(&self, condition: Value<'m>, then: Value<'m>, other: Value<'m>) -> Value<'m> {
        Value::new(llvm!(BuildSelect(self.raw, condition.0, then.0, other.0, UNNAMED)))
    }

    /// A member of a structure, array or vector.
    pub fn extract(&self, whole: Value<'m>, index: u32) -> Value<'m> {
        Value::new(match whole.ty().kind() {
            TypeKind::Vector(_) => {
                llvm!(BuildExtractElement(self.raw, whole.0, self.i32(index).0, UNNAMED))
            }
            _ => llvm!(BuildExtractValue(self.raw, whole.0, index, UNNAMED)),
        })
    }

    /// A structure, array or vector of `members`.
    pub fn assemble(&self, ty: Type<'m>, members: &[Value<'m>]) -> Value<'m> {
        members.iter().zip(0..).fold(ty.poison(), |whole, (member, index)| {
            Value::new(match ty.kind() {
                TypeKind::Vector(_) => {
                    let index = self.i32(index);
                    llvm!(BuildInsertElement(self.raw, whole.0, member.0, index.0, UNNAMED))
                }
                _ => llvm!(BuildInsertValue(self.raw, whole.0, member.0, index, UNNAMED)),
            })
        })
    }

    /// A call of `function`.
    pub fn call(&self, function: Function<'m>, arguments: &[Value<'m>]) -> Value<'m> {
        self.call_pointer(function.content_type(), function.value(), arguments)
    }

    /// A call of `callee`, which points at a function of type `ty`.
    pub fn call_pointer(
        &self,
        ty: Type<'m>,
        callee: Value<'m>,
        arguments: &[Value<'m>],
    ) -> Value<'m> {
        let (start, count) = (arguments.as_ptr().cast(), arguments.len() as u32);
        Value::new(llvm!(BuildCall2(self.raw, ty.0, callee.0, start, count, UNNAMED)))
    }

    /// A call of the intrinsic `name`, for the types that it is overloaded on.
    pub fn intrinsic(&self, name: &str, types: &[Type<'m>], arguments: &[Value<'m>]) -> Value<'m> {
        self.call(self.module.intrinsic(name, types), arguments)
    }

    /// A sequentially consistent `fence`.
    pub fn fence(&self) -> Instruction<'m> {
        Instruction::new(llvm!(BuildFence(
            self.raw,
            enums::AtomicOrderingSequentiallyConsistent,
            0,
            UNNAMED
        )))
    }

    /// A sequentially consistent `atomicrmw`.
    pub fn atomic(&self, how: AtomicOperation, address: Value<'m>, value: Value<'m>) -> Value<'m> {
        let order = enums::AtomicOrderingSequentiallyConsistent;
        Value::new(llvm!(BuildAtomicRMW(self.raw, how as u32, address.0, value.0, order, 0)))
    }

    /// A sequentially consistent `cmpxchg`.
    pub fn compare_exchange(&self, at: Value<'m>, old: Value<'m>, new: Value<'m>) -> Value<'m> {
        let order = enums::AtomicOrderingSequentiallyConsistent;
        Value::new(llvm!(BuildAtomicCmpXchg(self.raw, at.0, old.0, new.0, order, order, 0)))
    }

    /// A `phi` with no edges yet.
    pub fn phi(&self, ty: Type<'m>) -> Instruction<'m> {
        Instruction::new(llvm!(BuildPhi(self.raw, ty.0, UNNAMED)))
    }

    /// An unconditional branch.
    pub fn jump(&self, to: Block<'m>) {
        llvm!(BuildBr(self.raw, to.0));
    }

    /// A conditional branch.
    pub fn branch(&self, condition: Value<'m>, then: Block<'m>, other: Block<'m>) {
        llvm!(BuildCondBr(self.raw, condition.0, then.0, other.0));
    }

    /// Goes to the block at `index` among `targets`, which is in range.
    pub fn jump_to_one_of(&self, index: Value<'m>, targets: &[Block<'m>]) {
        let never = self.block().function().append_block();
        let switch = llvm!(BuildSwitch(self.raw, index.0, never.0, targets.len() as u32));
        for (target, number) in targets.iter().zip(0..) {
            llvm!(AddCase(switch, index.ty().integer(number).0, target.0));
        }
        llvm!(BuildUnreachable(Self::at_end(self.module, never).raw));
    }

    /// A copy of `instruction`, with the same operands.
    pub fn repeat(&self, instruction: Instruction<'m>) -> Instruction<'m> {
        let copy = Instruction::new(llvm!(InstructionClone(instruction.raw())));
        llvm!(InsertIntoBuilder(self.raw, copy.raw()));
        copy
    }

    /// Runs what `then` builds only if `condition` holds. The builder is at the end of a block.
    pub fn when(&self, condition: Value<'m>, then: impl FnOnce()) {
        let function = self.block().function();
        let (inside, after) = (function.append_block(), function.append_block());
        self.branch(condition, inside, after);
        self.move_to_end(inside);
        then();
        self.jump(after);
        self.move_to_end(after);
    }

    /// Returns `value`, or nothing.
    pub fn ret(&self, value: Option<Value<'m>>) {
        match value.filter(|value| value.ty().kind() != TypeKind::Void) {
            Some(value) => llvm!(BuildRet(self.raw, value.0)),
            None => llvm!(BuildRetVoid(self.raw)),
        };
    }
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        llvm!(DisposeBuilder(self.raw));
    }
}
