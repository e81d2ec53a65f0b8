//! The functions of LLVM's C API that we call, as `llvm-c/*.h` declares them. `header_check`
//! tests each one. The values of enumerations are in `enums`.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::sync::Once;

use libloading::Library;

pub use crate::library::{api, open};

/// Any of LLVM's opaque handles.
pub type Ref = *mut c_void;
pub type Bool = c_int;
type Text = *const c_char;
type Message = *mut c_char;

/// A function that C lacks is C++'s, and comes with its symbol.
macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)? $(, $symbol:literal)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C-unwind" fn($($parameter),*) $(-> $result)?,)*
            pub library: Library,
            pub release: u32,
            pub targets: Once,
        }

        impl Api {
            pub fn bind(library: Library, release: u32) -> Result<Self, libloading::Error> {
                Ok(Self {
                    // SAFETY: the type is the header's, and `library` stays open beside the pointer.
                    $($name: *unsafe {
                        let symbol = [$($symbol,)? concat!("LLVM", stringify!($name))][0];
                        library.get(symbol_in(release, symbol).as_bytes())
                    }?,)*
                    library,
                    release,
                    targets: Once::new(),
                })
            }

            /// The name of each function, and its type in C++.
            #[cfg(test)]
            pub fn signatures(&self) -> Vec<(&str, String)> {
                vec![$((stringify!($name), crate::header_check::type_of(self.$name))),*]
            }
        }
    };
}

functions! {
    InstallFatalErrorHandler(unsafe extern "C-unwind" fn(Text));
    ParseCommandLineOptions(c_int, *const Text, Text);
    DisposeMessage(Message);
    GetErrorMessage(Ref) -> Message;
    DisposeErrorMessage(Message);
    CreateMemoryBufferWithMemoryRangeCopy(Text, usize, Text) -> Ref;
    GetBufferStart(Ref) -> Text;
    GetBufferSize(Ref) -> usize;
    DisposeMemoryBuffer(Ref);

    ContextCreate() -> Ref;
    ContextDispose(Ref);
    ContextSetDiagnosticHandler(Ref, unsafe extern "C" fn(Ref, *mut c_void), *mut c_void);
    GetDiagInfoDescription(Ref) -> Message;
    GetDiagInfoSeverity(Ref) -> c_uint;

    ParseIRInContext2(Ref, Ref, *mut Ref, *mut Message) -> Bool;
    DisposeModule(Ref);
    LinkModules2(Ref, Ref) -> Bool;
    PrintModuleToString(Ref) -> Message;
    WriteBitcodeToMemoryBuffer(Ref) -> Ref;
    VerifyModule(Ref, c_uint, *mut Message) -> Bool;
    GetSourceFileName(Ref, *mut usize) -> Text;
    SetSourceFileName(Ref, Text, usize);
    GetTarget(Ref) -> Text;
    SetTarget(Ref, Text);
    SetModuleDataLayout(Ref, Ref);
    CreatePassBuilderOptions() -> Ref;
    DisposePassBuilderOptions(Ref);
    RunPasses(Ref, Text, Ref, Ref) -> Ref;
    CreatePassManager() -> Ref;
    RunPassManager(Ref, Ref) -> Bool;
    DisposePassManager(Ref);
    AddPass(Ref, Ref), "_ZN4llvm6legacy11PassManager3addEPNS_4PassE";
    CreateExpandVariadicsPass(c_uint) -> Ref,
        "_ZN4llvm25createExpandVariadicsPassENS_19ExpandVariadicsModeE";

    GetTargetFromTriple(Text, *mut Ref, *mut Message) -> Bool;
    CreateTargetMachine(Ref, Text, Text, Text, c_uint, c_uint, c_uint) -> Ref;
    DisposeTargetMachine(Ref);
    CreateTargetDataLayout(Ref) -> Ref;
    DisposeTargetData(Ref);
    TargetMachineEmitToMemoryBuffer(Ref, Ref, c_uint, *mut Message, *mut Ref) -> Bool;

    SetModuleInlineAsm2(Ref, Text, usize);
    GetFirstFunction(Ref) -> Ref;
    GetNextFunction(Ref) -> Ref;
    GetNamedFunctionWithLength(Ref, Text, usize) -> Ref;
    AddFunction(Ref, Text, Ref) -> Ref;
    DeleteFunction(Ref);
    GetFirstGlobal(Ref) -> Ref;
    GetNextGlobal(Ref) -> Ref;
    GetNamedGlobalWithLength(Ref, Text, usize) -> Ref;
    AddGlobal(Ref, Ref, Text) -> Ref;
    AddGlobalInAddressSpace(Ref, Ref, Text, c_uint) -> Ref;
    AddAlias2(Ref, Ref, c_uint, Ref, Text) -> Ref;
    DeleteGlobal(Ref);
    GetFirstGlobalAlias(Ref) -> Ref;
    GetNextGlobalAlias(Ref) -> Ref;
    LookupIntrinsicID(Text, usize) -> c_uint;
    GetIntrinsicDeclaration(Ref, c_uint, *const Ref, usize) -> Ref;
    GetNamedMetadataNumOperands(Ref, Text) -> c_uint;
    GetNamedMetadataOperands(Ref, Text, *mut Ref);
    GetOrInsertNamedMetadata(Ref, Text, usize) -> Ref;
    AddNamedMetadataOperand(Ref, Text, Ref);
    EraseNamedMetadata(Ref), "_ZN4llvm11NamedMDNode15eraseFromParentEv";

    GetDataLayoutStr(Ref) -> Text;
    CreateTargetData(Text) -> Ref;
    ABISizeOfType(Ref, Ref) -> u64;
    StoreSizeOfType(Ref, Ref) -> u64;
    ABIAlignmentOfType(Ref, Ref) -> c_uint;
    OffsetOfElement(Ref, Ref, c_uint) -> u64;

    VoidTypeInContext(Ref) -> Ref;
    IntTypeInContext(Ref, c_uint) -> Ref;
    FloatTypeInContext(Ref) -> Ref;
    DoubleTypeInContext(Ref) -> Ref;
    PointerTypeInContext(Ref, c_uint) -> Ref;
    ArrayType2(Ref, u64) -> Ref;
    VectorType(Ref, c_uint) -> Ref;
    FunctionType(Ref, *const Ref, c_uint, Bool) -> Ref;
    GetTypeKind(Ref) -> c_uint;
    GetTypeContext(Ref) -> Ref;
    GetIntTypeWidth(Ref) -> c_uint;
    GetPointerAddressSpace(Ref) -> c_uint;
    GetNumContainedTypes(Ref) -> c_uint;
    GetSubtypes(Ref, *mut Ref);
    GetArrayLength2(Ref) -> u64;
    GetVectorSize(Ref) -> c_uint;
    ConstInt(Ref, u64, Bool) -> Ref;
    ConstReal(Ref, f64) -> Ref;
    ConstNull(Ref) -> Ref;
    GetPoison(Ref) -> Ref;
    ConstArray2(Ref, *const Ref, u64) -> Ref;
    ConstStringInContext2(Ref, Text, usize, Bool) -> Ref;
    StructTypeInContext(Ref, *const Ref, c_uint, Bool) -> Ref;
    MDStringInContext(Ref, Text, c_uint) -> Ref;
    ConstStructInContext(Ref, *const Ref, c_uint, Bool) -> Ref;
    ConstGEP2(Ref, Ref, *const Ref, c_uint) -> Ref;
    ConstIntToPtr(Ref, Ref) -> Ref;
    ConstPointerCast(Ref, Ref) -> Ref;

    TypeOf(Ref) -> Ref;
    GetValueKind(Ref) -> c_uint;
    GetValueName2(Ref, *mut usize) -> Text;
    SetValueName2(Ref, Text, usize);
    ReplaceAllUsesWith(Ref, Ref);
    GetFirstUse(Ref) -> Ref;
    GetNextUse(Ref) -> Ref;
    GetUser(Ref) -> Ref;
    IsAUser(Ref) -> Ref;
    IsAMDNode(Ref) -> Ref;
    GetNumOperands(Ref) -> c_int;
    GetOperand(Ref, c_uint) -> Ref;
    SetOperand(Ref, c_uint, Ref);
    GetConstOpcode(Ref) -> c_uint;
    GetInstructionOpcode(Ref) -> c_uint;
    ConstIntGetZExtValue(Ref) -> u64;
    IsConstantString(Ref) -> Bool;
    GetAsString(Ref, *mut usize) -> Text;
    GetAggregateElement(Ref, c_uint) -> Ref;
    GetMDString(Ref, *mut c_uint) -> Text;
    GetInlineAsmAsmString(Ref, *mut usize) -> Text;
    GetInlineAsmConstraintString(Ref, *mut usize) -> Text;
    GetGEPSourceElementType(Ref) -> Ref;
    GetAlignment(Ref) -> c_uint;
    SetAlignment(Ref, c_uint);

    IsDeclaration(Ref) -> Bool;
    GetLinkage(Ref) -> c_uint;
    SetLinkage(Ref, c_uint);
    SetVisibility(Ref, c_uint);
    SetComdat(Ref, Ref);
    GetSection(Ref) -> Text;
    SetSection(Ref, Text);
    SetExternallyInitialized(Ref, Bool);
    GlobalGetValueType(Ref) -> Ref;
    GetInitializer(Ref) -> Ref;
    SetInitializer(Ref, Ref);
    SetGlobalConstant(Ref, Bool);
    IsGlobalConstant(Ref) -> Bool;
    GetMDKindIDInContext(Ref, Text, c_uint) -> c_uint;
    GlobalCopyAllMetadata(Ref, *mut usize) -> Ref;
    ValueMetadataEntriesGetKind(Ref, c_uint) -> c_uint;
    ValueMetadataEntriesGetMetadata(Ref, c_uint) -> Ref;
    DisposeValueMetadataEntries(Ref);
    MetadataAsValue(Ref, Ref) -> Ref;

    CountParams(Ref) -> c_uint;
    GetParam(Ref, c_uint) -> Ref;
    GetFunctionCallConv(Ref) -> c_uint;
    SetFunctionCallConv(Ref, c_uint);
    SetInstructionCallConv(Ref, c_uint);
    GetEnumAttributeKindForName(Text, usize) -> c_uint;
    CreateEnumAttribute(Ref, c_uint, u64) -> Ref;
    CreateStringAttribute(Ref, Text, c_uint, Text, c_uint) -> Ref;
    AddAttributeAtIndex(Ref, c_uint, Ref);
    GetEnumAttributeAtIndex(Ref, c_uint, c_uint) -> Ref;
    GetStringAttributeAtIndex(Ref, c_uint, Text, c_uint) -> Ref;
    RemoveEnumAttributeAtIndex(Ref, c_uint, c_uint);
    RemoveStringAttributeAtIndex(Ref, c_uint, Text, c_uint);
    AddCallSiteAttribute(Ref, c_uint, Ref);
    RemoveCallSiteEnumAttribute(Ref, c_uint, c_uint);
    GetEnumAttributeValue(Ref) -> u64;
    GetStringAttributeValue(Ref, *mut c_uint) -> Text;
    GetTypeAttributeValue(Ref) -> Ref;

    GetFirstBasicBlock(Ref) -> Ref;
    GetNextBasicBlock(Ref) -> Ref;
    AppendBasicBlockInContext(Ref, Ref, Text) -> Ref;
    MoveBasicBlockBefore(Ref, Ref);
    GetBasicBlockParent(Ref) -> Ref;
    GetBasicBlockTerminator(Ref) -> Ref;
    GetNumSuccessors(Ref) -> c_uint;
    GetSuccessor(Ref, c_uint) -> Ref;
    GetFirstInstruction(Ref) -> Ref;
    GetNextInstruction(Ref) -> Ref;
    GetInstructionParent(Ref) -> Ref;
    InstructionRemoveFromParent(Ref);
    InstructionEraseFromParent(Ref);
    InstructionSetDebugLoc(Ref, Ref);
    InstructionGetDebugLoc(Ref) -> Ref;
    GetCalledValue(Ref) -> Ref;
    GetCalledFunctionType(Ref) -> Ref;
    GetNumArgOperands(Ref) -> c_uint;
    SetTailCallKind(Ref, c_uint);
    GetVolatile(Ref) -> Bool;
    SetVolatile(Ref, Bool);
    GetOrdering(Ref) -> c_uint;
    SetOrdering(Ref, c_uint);
    SetCmpXchgSuccessOrdering(Ref, c_uint);
    SetCmpXchgFailureOrdering(Ref, c_uint);
    GetVisibility(Ref) -> c_uint;
    PrintTypeToString(Ref) -> *mut c_char;
    IsUndef(Ref) -> Bool;
    GetCmpXchgSuccessOrdering(Ref) -> c_uint;
    GetSyncScopeID(Ref, Text, usize) -> c_uint;
    GetAtomicSyncScopeID(Ref) -> c_uint;
    SetAtomicSingleThread(Ref, Bool);
    GetAtomicRMWBinOp(Ref) -> c_uint;
    GetAllocatedType(Ref) -> Ref;
    GetNumIndices(Ref) -> c_uint;
    GetIndices(Ref) -> *const c_uint;
    GetNumMaskElements(Ref) -> c_uint;
    GetMaskValue(Ref, c_uint) -> c_int;
    GetMetadata(Ref, c_uint) -> Ref;
    SetMetadata(Ref, c_uint, Ref);
    GetDebugLocLine(Ref) -> c_uint;
    GetCallSiteEnumAttribute(Ref, c_uint, c_uint) -> Ref;
    RemoveCallSiteStringAttribute(Ref, c_uint, Text, c_uint);
    GetCallSiteStringAttribute(Ref, c_uint, Text, c_uint) -> Ref;
    GetIncomingBlock(Ref, c_uint) -> Ref;
    AddIncoming(Ref, *const Ref, *const Ref, c_uint);

    PrintValueToString(Ref) -> Message;
    ValueAsMetadata(Ref) -> Ref;
    ReplaceMDNodeOperandWith(Ref, c_uint, Ref);
    GetSubprogram(Ref) -> Ref;
    DIScopeGetFile(Ref) -> Ref;
    DIFileGetDirectory(Ref, *mut c_uint) -> Text;
    DIFileGetFilename(Ref, *mut c_uint) -> Text;
    DILocationGetLine(Ref) -> c_uint;
    DILocationGetColumn(Ref) -> c_uint;
    DILocationGetScope(Ref) -> Ref;
    MDNodeInContext(Ref, *mut Ref, c_uint) -> Ref;
    DILocationGetInlinedAt(Ref) -> Ref;
    CreateDIBuilder(Ref) -> Ref;
    DIBuilderFinalize(Ref);
    DisposeDIBuilder(Ref);
    DIBuilderCreateCompileUnit(
        Ref, c_uint, Ref, Text, usize, Bool, Text, usize, c_uint, Text, usize, c_uint, c_uint, Bool,
        Bool, Text, usize, Text, usize
    ) -> Ref;

    CreateBuilderInContext(Ref) -> Ref;
    DisposeBuilder(Ref);
    PositionBuilderBefore(Ref, Ref);
    PositionBuilderBeforeInstrAndDbgRecords(Ref, Ref);
    PositionBuilderAtEnd(Ref, Ref);
    GetInsertBlock(Ref) -> Ref;
    SetCurrentDebugLocation2(Ref, Ref);
    InsertIntoBuilder(Ref, Ref);
    BuildAlloca(Ref, Ref, Text) -> Ref;
    BuildLoad2(Ref, Ref, Ref, Text) -> Ref;
    BuildStore(Ref, Ref, Ref) -> Ref;
    BuildMemCpy(Ref, Ref, c_uint, Ref, c_uint, Ref) -> Ref;
    BuildGEP2(Ref, Ref, Ref, *const Ref, c_uint, Text) -> Ref;
    BuildBinOp(Ref, c_uint, Ref, Ref, Text) -> Ref;
    BuildCast(Ref, c_uint, Ref, Ref, Text) -> Ref;
    BuildIntCast2(Ref, Ref, Ref, Bool, Text) -> Ref;
    BuildFPCast(Ref, Ref, Ref, Text) -> Ref;
    BuildPointerCast(Ref, Ref, Ref, Text) -> Ref;
    BuildICmp(Ref, c_uint, Ref, Ref, Text) -> Ref;
    BuildSelect(Ref, Ref, Ref, Ref, Text) -> Ref;
    BuildExtractValue(Ref, Ref, c_uint, Text) -> Ref;
    BuildInsertValue(Ref, Ref, Ref, c_uint, Text) -> Ref;
    BuildExtractElement(Ref, Ref, Ref, Text) -> Ref;
    BuildInsertElement(Ref, Ref, Ref, Ref, Text) -> Ref;
    BuildCall2(Ref, Ref, Ref, *const Ref, c_uint, Text) -> Ref;
    BuildFence(Ref, c_uint, Bool, Text) -> Ref;
    BuildAtomicRMW(Ref, c_uint, Ref, Ref, c_uint, Bool) -> Ref;
    BuildAtomicCmpXchg(Ref, Ref, Ref, Ref, c_uint, c_uint, Bool) -> Ref;
    BuildPhi(Ref, Ref, Text) -> Ref;
    BuildBr(Ref, Ref) -> Ref;
    BuildCondBr(Ref, Ref, Ref, Ref) -> Ref;
    BuildSwitch(Ref, Ref, Ref, c_uint) -> Ref;
    AddCase(Ref, Ref, Ref);
    BuildUnreachable(Ref) -> Ref;
    InstructionClone(Ref) -> Ref;
    GetUnnamedAddress(Ref) -> c_uint;
    BuildRet(Ref, Ref) -> Ref;
    BuildRetVoid(Ref) -> Ref;
}

/// The first release whose parser leaves its buffer to the caller.
pub const PARSER_KEEPS_NO_BUFFER: u32 = ferry_toolchain::llvm::MAJOR_VERSION;

fn symbol_in(release: u32, symbol: &str) -> &str {
    match symbol {
        "LLVMParseIRInContext2" if release < PARSER_KEEPS_NO_BUFFER => "LLVMParseIRInContext",
        _ => symbol,
    }
}

/// `text` up to any NUL.
pub fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

/// Copies a message and frees it.
///
/// # Safety
/// `message` is null, or LLVM made it for the caller to free with `LLVMDisposeMessage`.
pub unsafe fn take_message(message: Message) -> String {
    if message.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        (api().DisposeMessage)(message);
        text
    }
}

/// Copies a memory buffer and frees it.
///
/// # Safety
/// The caller owns `buffer`.
pub unsafe fn take_buffer(buffer: Ref) -> Vec<u8> {
    let api = api();
    // SAFETY: the buffer has this many bytes until it is freed.
    unsafe {
        let start = (api.GetBufferStart)(buffer).cast();
        let bytes = std::slice::from_raw_parts(start, (api.GetBufferSize)(buffer)).to_vec();
        (api.DisposeMemoryBuffer)(buffer);
        bytes
    }
}
