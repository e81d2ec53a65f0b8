//! A program that uses libLLVM itself finds its options and its handler as it left them.

use std::env;
use std::ffi::{CStr, c_char};
use std::process::{self, Command};

use ferry_llvm::Context;
use libloading::Library;

const VARIADIC: &[u8] = br#"
target triple = "nvptx64-nvidia-cuda"
define void @f(i32 %x, ...) { ret void }"#;

fn use_ferry() {
    let context = Context::new().unwrap();
    let mut module = context.parse(VARIADIC, "test").unwrap();
    module.run_passes("expand-variadics", None).unwrap();
    assert!(module.to_text().contains("..."), "an option of LLVM was set");
    module.lower_variadics().unwrap();
    assert!(!module.to_text().contains("..."));
}

/// Plays the program, in a child process, up to a fatal error of its own. Returns what it printed.
fn fail_in_child(test: &str, has_handler: bool) -> String {
    const INNER: &str = "FERRY_TEST_CHILD";
    extern "C" fn handler(reason: *const c_char) {
        // SAFETY: LLVM passes a C string.
        eprintln!("the program's handler: {}", unsafe { CStr::from_ptr(reason) }.to_string_lossy());
        process::exit(1);
    }
    if env::var_os(INNER).is_some() {
        if !has_handler {
            use_ferry();
        }
        // SAFETY: these are the types of the two functions.
        unsafe {
            let llvm = Library::new(ferry_toolchain::llvm::shared_library().unwrap()).unwrap();
            let install =
                llvm.get::<extern "C" fn(extern "C" fn(_))>(b"LLVMInstallFatalErrorHandler");
            if has_handler {
                install.unwrap()(handler);
                use_ferry();
            }
            let fail = llvm.get::<extern "C" fn(_, _)>(b"_ZN4llvm18report_fatal_errorEPKcb");
            fail.unwrap()(c"its own error".as_ptr(), false);
        }
    }
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child.args(["--nocapture", test]).env(INNER, "1").output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_handler_stays() {
    assert_eq!(fail_in_child("a_handler_stays", true), "the program's handler: its own error\n");
}

#[test]
fn without_one_llvm_acts_as_usual() {
    assert_eq!(fail_in_child("without_one", false), "LLVM ERROR: its own error\n");
}
