//! Instructions.

use super::function::attribute_kind;
use super::{AttributeIndex, Block, Function, Type, Value, non_null};
use crate::enums;
use crate::sys::Ref;

value_class! {
    /// An instruction.
    Instruction: Value
}

/// What an instruction or constant expression does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opcode(pub(super) u32);

macro_rules! opcodes {
    ($($name:ident = $value:ident),*) => {
        impl Opcode {
            $(#[doc = concat!("`LLVM", stringify!($value), "`.")]
            pub const $name: Self = Self(enums::$value);)*
        }
    };
}

opcodes! {
    RET = Ret, BR = Br, SWITCH = Switch, INVOKE = Invoke, UNREACHABLE = Unreachable, ADD = Add,
    FADD = FAdd, SUB = Sub, FSUB = FSub, MUL = Mul, FMUL = FMul, UDIV = UDiv, SDIV = SDiv,
    FDIV = FDiv, UREM = URem, SREM = SRem, SHL = Shl, LSHR = LShr, ASHR = AShr, AND = And, OR = Or,
    XOR = Xor, ALLOCA = Alloca, LOAD = Load, STORE = Store, GET_ELEMENT_PTR = GetElementPtr,
    TRUNC = Trunc, ZEXT = ZExt, SEXT = SExt, UI_TO_FP = UIToFP, SI_TO_FP = SIToFP, PTR_TO_INT = PtrToInt,
    INT_TO_PTR = IntToPtr, BITCAST = BitCast, PHI = PHI, CALL = Call, SELECT = Select,
    EXTRACT_ELEMENT = ExtractElement, INSERT_ELEMENT = InsertElement,
    SHUFFLE_VECTOR = ShuffleVector, EXTRACT_VALUE = ExtractValue, INSERT_VALUE = InsertValue,
    FENCE = Fence, CMPXCHG = AtomicCmpXchg, ATOMIC_RMW = AtomicRMW, ADDRSPACE_CAST = AddrSpaceCast,
    ICMP = ICmp, FCMP = FCmp, FNEG = FNeg, FREEZE = Freeze, PTR_TO_ADDR = PtrToAddr
}

impl Opcode {
    /// Whether it converts one operand to another type.
    pub fn is_cast(self) -> bool {
        matches!(self.0, enums::Trunc..=enums::BitCast | enums::AddrSpaceCast | enums::PtrToAddr)
    }

    /// Whether it is arithmetic or logic on two operands.
    pub fn is_binary(self) -> bool {
        matches!(self.0, enums::Add..=enums::Xor)
    }
}

impl<'m> Instruction<'m> {
    /// Whether it does this.
    pub fn is(self, opcode: Opcode) -> bool {
        self.opcode() == Some(opcode)
    }

    fn is_call(self) -> bool {
        self.is(Opcode::CALL) || self.is(Opcode::INVOKE)
    }

    fn is_load_or_store(self) -> bool {
        self.is(Opcode::LOAD) || self.is(Opcode::STORE)
    }

    /// The block that holds it.
    pub fn block(self) -> Block<'m> {
        Block::new(llvm!(GetInstructionParent(self.raw())))
    }

    /// The function that holds it.
    pub fn function(self) -> Function<'m> {
        self.block().function()
    }

    /// The instruction that follows it in its block.
    pub fn next(self) -> Option<Self> {
        non_null(llvm!(GetNextInstruction(self.raw()))).map(Self::new)
    }

    /// Changes an operand.
    pub fn set_operand(self, index: usize, value: Value<'m>) {
        assert!(index < llvm!(GetNumOperands(self.raw())) as usize);
        llvm!(SetOperand(self.raw(), index as u32, value.0));
    }

    /// What it calls, if it is a call.
    pub fn callee(self) -> Option<Value<'m>> {
        self.is_call().then(|| Value::new(llvm!(GetCalledValue(self.raw()))))
    }

    /// The function type with which it calls, if it is a call.
    pub fn called_type(self) -> Option<Type<'m>> {
        self.is_call().then(|| Type::new(llvm!(GetCalledFunctionType(self.raw()))))
    }

    /// The arguments of a call.
    pub fn arguments(self) -> Vec<Value<'m>> {
        let count = if self.is_call() { llvm!(GetNumArgOperands(self.raw())) } else { 0 };
        self.operands().into_iter().take(count as usize).collect()
    }

    /// Changes the convention of a call.
    pub fn set_convention(self, convention: u32) {
        if self.is_call() {
            llvm!(SetInstructionCallConv(self.raw(), convention));
        }
    }

    /// Makes a call leave its caller's frame in place.
    pub fn forbid_tail_call(self) {
        if self.is(Opcode::CALL) {
            llvm!(SetTailCallKind(self.raw(), enums::TailCallKindNoTail));
        }
    }

    /// Adds one of LLVM's own attributes to a call.
    pub fn add_attribute(self, place: AttributeIndex, name: &str) {
        assert!(self.is_call());
        let attribute = llvm!(CreateEnumAttribute(self.context(), attribute_kind(name), 0));
        llvm!(AddCallSiteAttribute(self.raw(), place.index(), attribute));
    }

    /// Removes one of LLVM's own attributes from a call, if it is there.
    pub fn remove_attribute(self, place: AttributeIndex, name: &str) {
        if self.is_call() {
            llvm!(RemoveCallSiteEnumAttribute(self.raw(), place.index(), attribute_kind(name)));
        }
    }

    /// Takes a `"key"="value"` attribute off a call.
    pub fn remove_setting(self, key: &str) {
        if self.is_call() {
            let (place, bytes) = (AttributeIndex::Function.index(), key.len() as u32);
            llvm!(RemoveCallSiteStringAttribute(self.raw(), place, key.as_ptr().cast(), bytes));
        }
    }

    /// Takes off any metadata that is attached as `!kind`.
    pub fn remove_metadata(self, kind: &str) {
        llvm!(SetMetadata(self.raw(), self.metadata_kind(kind), std::ptr::null_mut()));
    }

    /// Whether it is a volatile load or store.
    pub fn is_volatile(self) -> bool {
        self.is_load_or_store() && llvm!(GetVolatile(self.raw())) != 0
    }

    /// Makes a load or store volatile.
    pub fn set_volatile(self) {
        assert!(self.is_load_or_store());
        llvm!(SetVolatile(self.raw(), 1));
    }

    /// Whether it is an atomic load or store.
    pub fn is_atomic(self) -> bool {
        self.is_load_or_store() && llvm!(GetOrdering(self.raw())) != enums::AtomicOrderingNotAtomic
    }

    /// Makes a load or store a relaxed atomic one.
    pub fn make_relaxed(self) {
        assert!(self.is_load_or_store());
        llvm!(SetOrdering(self.raw(), enums::AtomicOrderingMonotonic));
    }

    /// Gives this load or store the alignment, volatility and ordering of `other`.
    pub fn access_like(self, other: Self) {
        assert!(self.is_load_or_store() && other.is_load_or_store());
        llvm!(SetAlignment(self.raw(), llvm!(GetAlignment(other.raw()))));
        llvm!(SetVolatile(self.raw(), llvm!(GetVolatile(other.raw()))));
        llvm!(SetOrdering(self.raw(), llvm!(GetOrdering(other.raw()))));
    }

    /// Sets the alignment of a load, store or `alloca`.
    pub fn set_alignment(self, bytes: u64) {
        assert!(self.is_load_or_store() || self.is(Opcode::ALLOCA));
        llvm!(SetAlignment(self.raw(), bytes as u32));
    }

    /// Whether it is a fence or atomic access with this `syncscope`.
    pub fn has_scope(self, scope: &str) -> bool {
        let synchronises = [Opcode::FENCE, Opcode::CMPXCHG, Opcode::ATOMIC_RMW];
        if !self.is_atomic() && !synchronises.into_iter().any(|opcode| self.is(opcode)) {
            return false;
        }
        let scope = llvm!(GetSyncScopeID(self.context(), scope.as_ptr().cast(), scope.len()));
        llvm!(GetAtomicSyncScopeID(self.raw())) == scope
    }

    /// Lets a fence or atomic access order nothing but its own processor thread.
    pub fn limit_to_thread(self) {
        llvm!(SetAtomicSingleThread(self.raw(), 1));
    }

    /// Adds to a `phi` its value on the edge from `block`.
    pub fn add_incoming(self, value: Value<'m>, block: Block<'m>) {
        assert!(self.is(Opcode::PHI));
        llvm!(AddIncoming(self.raw(), &raw const value.0, &raw const block.0, 1));
    }

    /// Deletes it. Nothing may still use it.
    pub fn erase(self) {
        assert!(!self.is_used());
        llvm!(InstructionEraseFromParent(self.raw()));
    }

    /// Deletes it, and makes its users use `value`.
    pub fn replace_with(self, value: Value<'m>) {
        self.replace_uses_with(value);
        self.erase();
    }
}
