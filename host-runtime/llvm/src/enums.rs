//! The values of LLVM's enumerations that we use, by their names in `llvm-c/*.h` without `LLVM`.
//! The crate writes no such number anywhere else, and `header_check` tests each one.

#![allow(non_upper_case_globals)]

macro_rules! values {
    ($($name:ident = $value:expr,)*) => {
        $(pub const $name: u32 = $value;)*
        #[cfg(test)]
        pub const ALL: &[(&str, u32)] = &[$((stringify!($name), $name)),*];
    };
}

values! {
    Ret = 1, Br = 2, Switch = 3, Invoke = 5, Unreachable = 7, Add = 8, FAdd = 9, Sub = 10,
    FSub = 11, Mul = 12, FMul = 13, UDiv = 14, SDiv = 15, FDiv = 16, URem = 17, SRem = 18, Shl = 20,
    LShr = 21, AShr = 22, And = 23, Or = 24, Xor = 25, Alloca = 26, Load = 27, Store = 28,
    GetElementPtr = 29, Trunc = 30, ZExt = 31, SExt = 32, UIToFP = 35, SIToFP = 36, PtrToInt = 39,
    IntToPtr = 40, BitCast = 41, PHI = 44, Call = 45, Select = 46, ExtractElement = 50,
    InsertElement = 51, ShuffleVector = 52, ExtractValue = 53, InsertValue = 54, Fence = 55,
    AtomicCmpXchg = 56, AtomicRMW = 57, AddrSpaceCast = 60, ICmp = 42, FCmp = 43, FNeg = 66, Freeze = 68, PtrToAddr = 69,

    VoidTypeKind = 0, HalfTypeKind = 1, FloatTypeKind = 2, DoubleTypeKind = 3, IntegerTypeKind = 8,
    StructTypeKind = 10, ArrayTypeKind = 11, PointerTypeKind = 12, VectorTypeKind = 13,

    FunctionValueKind = 5, GlobalAliasValueKind = 6, GlobalVariableValueKind = 8,
    ConstantExprValueKind = 10, ConstantArrayValueKind = 11, ConstantVectorValueKind = 13,
    ConstantDataArrayValueKind = 16, ConstantIntValueKind = 18, MetadataAsValueValueKind = 22,
    ArgumentValueKind = 0, InlineAsmValueKind = 23, InstructionValueKind = 24,

    ExternalLinkage = 0, LinkOnceODRLinkage = 3, WeakAnyLinkage = 5, WeakODRLinkage = 6, AppendingLinkage = 7,
    GlobalUnnamedAddr = 2,
    InternalLinkage = 8, PrivateLinkage = 9, ExternalWeakLinkage = 12,
    DefaultVisibility = 0, HiddenVisibility = 1, ProtectedVisibility = 2,
    CCallConv = 0, PTXKernelCallConv = 71, AMDGPUKERNELCallConv = 91, TailCallKindNoTail = 3,
    AttributeReturnIndex = 0, AttributeFunctionIndex = u32::MAX,

    IntEQ = 32, IntNE = 33, IntULT = 36, IntULE = 37, IntSLT = 40, IntSLE = 41,
    AtomicOrderingNotAtomic = 0, AtomicOrderingMonotonic = 2, AtomicOrderingAcquire = 4, AtomicOrderingRelease = 5,
    AtomicOrderingAcquireRelease = 6, AtomicOrderingSequentiallyConsistent = 7,
    AtomicRMWBinOpXchg = 0, AtomicRMWBinOpAdd = 1, AtomicRMWBinOpAnd = 3, AtomicRMWBinOpOr = 5,
    AtomicRMWBinOpXor = 6, AtomicRMWBinOpMax = 7, AtomicRMWBinOpMin = 8, AtomicRMWBinOpFAdd = 11,
    AtomicRMWBinOpUIncWrap = 15, AtomicRMWBinOpUDecWrap = 16,

    DSError = 0, ReturnStatusAction = 2, RelocPIC = 2, CodeModelDefault = 0, AssemblyFile = 0,
    ObjectFile = 1, CodeGenLevelNone = 0, CodeGenLevelLess = 1, CodeGenLevelDefault = 2,
    CodeGenLevelAggressive = 3, DWARFSourceLanguageC_plus_plus = 3, DWARFEmissionLineTablesOnly = 2,
    ExpandVariadicsModeLowering = 3,
}

/// The release that splits `Br` in two, and puts a kind of value after `ConstantIntValueKind`.
const RENUMBERING_RELEASE: u32 = 23;
const UncondBr: u32 = 70;
const CondBr: u32 = 71;
const ConstantByteValueKind: u32 = 19;

/// An opcode of `release`, in the numbers above.
pub fn opcode(release: u32, opcode: u32) -> u32 {
    if release >= RENUMBERING_RELEASE && matches!(opcode, UncondBr | CondBr) { Br } else { opcode }
}

/// The same for a kind of value. One that they lack gets a number that none of them has.
pub fn value_kind(release: u32, kind: u32) -> u32 {
    match kind {
        _ if release < RENUMBERING_RELEASE || kind < ConstantByteValueKind => kind,
        ConstantByteValueKind => u32::MAX,
        _ => kind - 1,
    }
}
