//! The LLVM installation: clang, flang, lld, the bitcode tools and libLLVM.

use std::path::{Path, PathBuf};
use std::{env, fs};

use ferry_settings::read_path;

/// The LLVM release whose programs Ferry runs.
pub const MAJOR_VERSION: u32 = 22;

/// Names the folder that holds LLVM's `bin` and `lib`, where the usual places will not do.
pub const ROOT_VARIABLE: &str = "FERRY_LLVM_DIR";

/// A part of LLVM that is not installed.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot find `{name}` of LLVM {MAJOR_VERSION}{}\n\
     help: run `sudo apt-get install {package}`, or set {ROOT_VARIABLE} to the folder that holds \
     LLVM {MAJOR_VERSION}'s `bin` and `lib`",
    .detail
)]
pub struct Missing {
    /// The file looked for.
    pub name: String,
    /// The Debian package that has it.
    pub package: String,
    /// Where it was looked for, if the user chose that.
    detail: String,
}

/// Fails if [`ROOT_VARIABLE`] names another release, which no package would fix.
pub fn check_chosen_version() -> Result<(), Missing> {
    match read_path(ROOT_VARIABLE).and_then(|root| other_version(&root)) {
        Some(_) => tool("clang").map(drop),
        None => Ok(()),
    }
}

/// The path of a program such as `clang`, `opt` or `ld.lld`.
pub fn tool(name: &str) -> Result<PathBuf, Missing> {
    let package = match name {
        "clang" | "clang++" => "clang",
        "clang-linker-wrapper" | "clang-nvlink-wrapper" => "clang-tools",
        "flang" => "flang",
        "ld.lld" => "lld",
        _ => "llvm",
    };
    find(&["bin"], name, format!("{package}-{MAJOR_VERSION}"))
}

/// The path of libLLVM.
pub fn shared_library() -> Result<PathBuf, Missing> {
    let name = format!("libLLVM.so.{MAJOR_VERSION}.1");
    // Debian keeps it with the system's libraries, and links it into `lib` only for developers.
    find(&["lib", "lib64", "../x86_64-linux-gnu"], &name, format!("libllvm{MAJOR_VERSION}"))
}

/// The path of the main header of libLLVM's C API.
pub fn c_header() -> Result<PathBuf, Missing> {
    find(&["include"], "llvm-c/Core.h", format!("llvm-{MAJOR_VERSION}-dev"))
}

/// The folder of clang's own headers for CUDA, which stand in for some of the C++ library's.
pub fn cuda_wrappers() -> Result<PathBuf, Missing> {
    let folders = ["lib", "lib64"].map(|lib| format!("{lib}/clang/{MAJOR_VERSION}/include"));
    find(
        &[&folders[0], &folders[1]],
        "cuda_wrappers",
        format!("libclang-common-{MAJOR_VERSION}-dev"),
    )
}

/// The path of libomp, the OpenMP runtime for the host's own threads.
pub fn libomp() -> Result<PathBuf, Missing> {
    find(RUNTIME_FOLDERS, "libomp.so", format!("libomp-{MAJOR_VERSION}-dev"))
}

/// The path of LLVM's own offloading runtime, which Ferry is compared with.
pub fn libomptarget() -> Result<PathBuf, Missing> {
    find(RUNTIME_FOLDERS, crate::SONAME, format!("liboffload-{MAJOR_VERSION}-dev"))
}

/// The path of AddressSanitizer's runtime, as `-shared-libasan` links it.
pub fn shared_asan_runtime() -> Result<PathBuf, Missing> {
    let folders = ["lib", "lib64"].map(|lib| format!("{lib}/clang/{MAJOR_VERSION}/lib"));
    let search =
        |name| find(&[&folders[0], &folders[1]], name, format!("libclang-rt-{MAJOR_VERSION}-dev"));
    search("x86_64-unknown-linux-gnu/libclang_rt.asan.so")
        .or_else(|_| search("linux/libclang_rt.asan-x86_64.so"))
}

/// Where distributions and LLVM's own releases put the runtimes.
const RUNTIME_FOLDERS: &[&str] =
    &["lib", "lib64", "lib/x86_64-unknown-linux-gnu", "lib/aarch64-unknown-linux-gnu"];

fn find(folders: &[&str], name: &str, package: String) -> Result<PathBuf, Missing> {
    roots()
        .iter()
        .filter(|root| other_version(root).is_none())
        .flat_map(|root| folders.iter().map(move |folder| root.join(folder).join(name)))
        .find(|path| path.exists())
        .ok_or_else(|| Missing { name: name.to_owned(), package, detail: describe_choice() })
}

fn describe_choice() -> String {
    let Some(root) = read_path(ROOT_VARIABLE) else { return String::new() };
    let place = format!(" in {ROOT_VARIABLE}={}", root.display());
    match other_version(&root) {
        Some(version) => format!("{place}, which holds LLVM {version}"),
        None => place,
    }
}

/// The release in `root`, if it is not ours. Clang keeps its headers in a folder named for it.
fn other_version(root: &Path) -> Option<String> {
    let folders = ["lib/clang", "lib64/clang"].map(|folder| fs::read_dir(root.join(folder)));
    let entries = folders.into_iter().flatten().flatten().flatten();
    let versions = Vec::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok()));
    let has_ours = versions.contains(&MAJOR_VERSION.to_string());
    versions.into_iter().max().filter(|_| !has_ours)
}

/// Installations to search, best first. A chosen one is the only one, so versions never mix.
fn roots() -> Vec<PathBuf> {
    if let Some(chosen) = read_path(ROOT_VARIABLE) {
        return vec![chosen];
    }
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .filter_map(|folder| root_of(&folder.join(format!("clang-{MAJOR_VERSION}"))))
        .chain([format!("/usr/lib/llvm-{MAJOR_VERSION}").into()])
        .collect()
}

/// The installation that holds `clang`. On `PATH` that name may also lead to ccache or distcc, whose
/// `/usr` has some other release as its `clang`.
fn root_of(clang: &Path) -> Option<PathBuf> {
    let program = clang.canonicalize().ok()?;
    let is_clang = program.file_name()?.as_encoded_bytes().starts_with(b"clang");
    program.ancestors().nth(2).filter(|_| is_clang).map(PathBuf::from)
}
