//! The functions of LLVM's C API that we call, as `llvm-c/*.h` declares them.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;

use ferry_plugin::{Error, Result};
use libloading::Library;

/// Any of LLVM's opaque handles.
pub type Ref = *mut c_void;
pub type Bool = c_int;
type Text = *const c_char;
type Message = *mut c_char;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C-unwind" fn($($parameter),*) $(-> $result)?,)*
            pub library: Library,
        }

        impl Api {
            fn bind(library: Library) -> Result<Self, libloading::Error> {
                Ok(Self {
                    // SAFETY: the type is the header's, and `library` stays open beside the pointer.
                    $($name: *unsafe {
                        library.get(concat!("LLVM", stringify!($name), "\0").as_bytes())
                    }?,)*
                    library,
                })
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
    GetTarget(Ref) -> Text;
    SetTarget(Ref, Text);
    SetModuleDataLayout(Ref, Ref);
    CreatePassBuilderOptions() -> Ref;
    DisposePassBuilderOptions(Ref);
    RunPasses(Ref, Text, Ref, Ref) -> Ref;

    GetTargetFromTriple(Text, *mut Ref, *mut Message) -> Bool;
    CreateTargetMachine(Ref, Text, Text, Text, c_uint, c_uint, c_uint) -> Ref;
    DisposeTargetMachine(Ref);
    CreateTargetDataLayout(Ref) -> Ref;
    DisposeTargetData(Ref);
    TargetMachineEmitToMemoryBuffer(Ref, Ref, c_uint, *mut Message, *mut Ref) -> Bool;

    GetFirstFunction(Ref) -> Ref;
    GetNextFunction(Ref) -> Ref;
    GetFirstGlobal(Ref) -> Ref;
    GetNextGlobal(Ref) -> Ref;
    GetValueName2(Ref, *mut usize) -> Text;
    SetValueName2(Ref, Text, usize);
    TypeOf(Ref) -> Ref;
    GetPointerAddressSpace(Ref) -> c_uint;
    IsDeclaration(Ref) -> Bool;
    GetFirstUse(Ref) -> Ref;
    GetLinkage(Ref) -> c_uint;
    SetLinkage(Ref, c_uint);
    RemoveStringAttributeAtIndex(Ref, c_uint, Text, c_uint);
}

static API: OnceLock<Api> = OnceLock::new();

/// Opens libLLVM, unless that is done. It is never closed.
pub fn open() -> Result<&'static Api> {
    if let Some(api) = API.get() {
        return Ok(api);
    }
    let path = ferry_toolchain::llvm::shared_library()
        .map_err(|missing| Error::Image(missing.to_string()))?;
    // SAFETY: libLLVM's initialisers only fill tables of its own.
    let api = unsafe { Library::new(&path) }.and_then(Api::bind).map_err(|error| {
        Error::Image(format!("cannot open LLVM: {error}\nhelp: reinstall `{}`", path.display()))
    })?;
    Ok(API.get_or_init(|| {
        // The pass does nothing without this, and no pipeline text can say it.
        let arguments = [c"ferry".as_ptr(), c"-expand-variadics-override=lowering".as_ptr()];
        // SAFETY: the handler has the right type, and `arguments` holds two C strings.
        unsafe {
            (api.InstallFatalErrorHandler)(unwind_from_fatal_error);
            (api.ParseCommandLineOptions)(2, arguments.as_ptr(), c"".as_ptr());
        }
        api
    }))
}

/// The API, for those who hold one of its handles.
pub fn api() -> &'static Api {
    API.get().expect("a handle exists only once libLLVM is open")
}

struct FatalError(String);

/// LLVM ends the process if its handler returns.
unsafe extern "C-unwind" fn unwind_from_fatal_error(reason: Text) {
    // SAFETY: LLVM passes a C string.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy().into_owned();
    panic::resume_unwind(Box::new(FatalError(reason)));
}

/// Runs `work`. After an error, whatever it was changing must be neither used nor freed.
pub fn catch_fatal_error<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| match payload.downcast() {
        Ok(error) => {
            let FatalError(reason) = *error;
            reason
        }
        Err(other) => panic::resume_unwind(other),
    })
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
