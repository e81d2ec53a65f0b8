//! Compiles our declarations against LLVM's own headers.

use std::ffi::c_void;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ferry_toolchain::llvm;
use regex_lite::Regex;

use crate::{enums, sys};

/// `Plain<T>` is a type of the headers as we write it: each handle is `void *`, and each enumeration
/// of 32 bits is `unsigned`.
const PRELUDE: &str = r"
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Metadata.h>
#include <llvm/Transforms/IPO/ExpandVariadics.h>

constexpr auto LLVMAddPass = &llvm::legacy::PassManager::add;
constexpr auto LLVMEraseNamedMetadata = &llvm::NamedMDNode::eraseFromParent;
constexpr auto LLVMCreateExpandVariadicsPass = &llvm::createExpandVariadicsPass;
constexpr auto LLVMExpandVariadicsModeLowering = llvm::ExpandVariadicsMode::Lowering;

template <class T> struct Form { using Type = T; };
template <class T> using Plain = typename Form<T>::Type;
template <class T> requires std::is_enum_v<T> && (sizeof(T) == 4) struct Form<T> : Form<unsigned> {};
template <> struct Form<unsigned long long> : Form<uint64_t> {};
template <> struct Form<long long> : Form<int64_t> {};
template <class T> struct Form<T *> {
    using Type = std::conditional_t<std::is_class_v<T>, void, Plain<T>> *;
};
// The headers seldom say that an array of handles is only read.
template <class T> struct Form<T *const> : Form<T *> {};
template <class R, class... P> struct Form<R(P...)> { using Type = Plain<R>(Plain<P>...); };
template <class R, class C, class... P> struct Form<R (C::*)(P...)> : Form<R (*)(C *, P...)> {};
template <class R, class... P> using Function = R (*)(P...);
";

/// A Rust type that C has too.
pub trait CType {
    fn spelling() -> String;
}

pub fn type_of<T: CType>(_: T) -> String {
    T::spelling()
}

macro_rules! plain_types {
    ($($rust:ty = $c:literal),*) => {
        $(impl CType for $rust {
            fn spelling() -> String {
                $c.to_owned()
            }
        })*
    };
}

plain_types! {
    () = "void", c_void = "void", i8 = "char", u8 = "uint8_t", u16 = "uint16_t", i32 = "int",
    u32 = "unsigned", i64 = "int64_t", u64 = "uint64_t", usize = "size_t", f64 = "double"
}

impl<T: CType> CType for *mut T {
    fn spelling() -> String {
        T::spelling() + " *"
    }
}

impl<T: CType> CType for *const T {
    fn spelling() -> String {
        T::spelling() + " const *"
    }
}

/// For functions with these parameters, and with any fewer.
macro_rules! function_types {
    (@ $abi:literal $($parameter:ident)*) => {
        impl<Z: CType, $($parameter: CType),*> CType for unsafe extern $abi fn($($parameter),*) -> Z {
            fn spelling() -> String {
                format!("Function<{}>", [Z::spelling(), $($parameter::spelling()),*].join(", "))
            }
        }
    };
    ($($first:ident $($rest:ident)*)?) => {
        function_types!(@ "C" $($first $($rest)*)?);
        function_types!(@ "C-unwind" $($first $($rest)*)?);
        $(function_types!($($rest)*); const _: &str = stringify!($first);)?
    };
}

function_types!(A B C D E F G H I J K L M N O P Q R S T);

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// What clang says against the functions and values, which is nothing if they are the headers'.
fn objections(functions: &[(&str, String)], values: &[(&str, u32)]) -> String {
    let core = llvm::c_header().unwrap_or_else(|missing| panic!("{missing}"));
    let folder = core.parent().unwrap();
    let headers = files(folder).into_iter().filter(|it| it.extension().is_some_and(|it| it == "h"));
    let mut source = String::from_iter(headers.map(|path| format!("#include {path:?}\n")));
    source += PRELUDE;
    for (name, ours) in functions {
        let theirs = format!("std::decay_t<decltype(LLVM{name})>");
        source += &format!("static_assert(std::is_same_v<Plain<{theirs}>, Plain<{ours}>>);\n");
    }
    for (name, value) in values {
        source += &format!("static_assert((unsigned)LLVM{name} == {value}u);\n");
    }
    let file = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
    fs::write(&file, source).unwrap();
    let mut clang = Command::new(llvm::tool("clang++").unwrap());
    clang.args(["-std=c++20", "-fsyntax-only", "-w", "-isystem"]).arg(folder.parent().unwrap());
    let output = clang.arg(file.path()).output().unwrap();
    assert_eq!(output.status.success(), output.stderr.is_empty());
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn declarations_match_the_headers() {
    let said = objections(&sys::open().unwrap().signatures(), enums::ALL);
    assert!(said.is_empty(), "{said}");
}

#[test]
fn wrong_declarations_are_noticed() {
    type Unary<P, R> = unsafe extern "C" fn(P) -> R;
    let functions = [
        ("GetNumOperands", Unary::<sys::Ref, u32>::spelling()),
        ("GetArrayLength2", Unary::<sys::Ref, u32>::spelling()),
        ("GetOperand", Unary::<sys::Ref, sys::Ref>::spelling()),
        ("CreateTargetData", Unary::<sys::Ref, sys::Ref>::spelling()),
    ];
    let said = objections(&functions, &[("Ret", 2)]);
    assert_eq!(said.matches("error: static assertion failed").count(), 5, "{said}");
}

/// A number that is written elsewhere would escape the check.
#[test]
fn every_value_is_in_the_table() {
    let number = Regex::new(r"(?m)const \w+: (u32|c_uint) = \d+|^ +\w+ = \d+,|^ +\d+ =>").unwrap();
    let sources = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    for path in sources.iter().filter(|path| !path.ends_with("enums.rs")) {
        if let Some(found) = number.find(&fs::read_to_string(path).unwrap()) {
            panic!("{}: move `{}` to enums.rs", path.display(), found.as_str().trim());
        }
    }
}
