//! The LLVM installations: clang, flang, lld, the bitcode tools and libLLVM.
//!
//! Ferry is built with one release, which the functions of this module use. C and C++ programs may come
//! from any of [`RELEASES`], whose parts a [`Release`] finds.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use ferry_settings::read_path;

/// The release that builds Ferry, and Fortran programs.
pub const MAJOR_VERSION: u32 = 22;

/// The releases whose programs Ferry runs, best first.
pub const RELEASES: [u32; 3] = [MAJOR_VERSION, 23, 21];

/// How messages name them.
pub const RELEASES_IN_WORDS: &str = "21, 22 or 23";

/// Names the folder that holds LLVM's `bin` and `lib`, where the usual places will not do.
pub const ROOT_VARIABLE: &str = "FERRY_LLVM_DIR";

/// Takes the place of [`ROOT_VARIABLE`] in a process that a compiler has started.
static PARENTS_ROOT: OnceLock<PathBuf> = OnceLock::new();

/// A part of LLVM that is not installed.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot find `{name}` of LLVM {release}{detail}\n\
     help: run `sudo apt-get install {package}`{}, or set {ROOT_VARIABLE} to the folder that holds \
     LLVM {release}'s `bin` and `lib`",
    if *.release == MAJOR_VERSION { String::new() } else { format!(" or `cargo xtask setup llvm-{}`", .release) }
)]
pub struct Missing {
    /// The file looked for.
    pub name: String,
    /// The Debian package that has it.
    pub package: String,
    release: u32,
    /// Where it was looked for, if the user chose that.
    detail: String,
}

/// A major version of LLVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32);

const OWN: Release = Release(MAJOR_VERSION);

impl Release {
    /// The one that compiles C and C++: that in [`ROOT_VARIABLE`], or else the best that is installed.
    pub fn chosen() -> Self {
        let mut all = RELEASES.into_iter().map(Self);
        match chosen_root() {
            Some(root) => all.find(|it| versions_in(&root).contains(&it.0)),
            None => all.find(|it| it.tool("clang").is_ok()),
        }
        .unwrap_or(OWN)
    }

    /// Its name as a [`user_tool`](crate::user_tool).
    pub fn user_tool(self) -> String {
        format!("llvm-{}", self.0)
    }

    /// The path of a program such as `clang`, `opt` or `ld.lld`.
    pub fn tool(self, name: &str) -> Result<PathBuf, Missing> {
        let package = match name {
            "clang" | "clang++" => "clang",
            "clang-linker-wrapper" | "clang-nvlink-wrapper" => "clang-tools",
            "flang" => "flang",
            "ld.lld" => "lld",
            _ => "llvm",
        };
        let find = |name: &str| self.find(&["bin"], name, format!("{package}-{}", self.0));
        // Where several releases share a folder, the plain name may be another's.
        let numbered = Some(self).filter(|&it| it != OWN).map(|it| format!("{name}-{}", it.0));
        numbered.and_then(|it| find(&it).ok()).map_or_else(|| find(name), Ok)
    }

    /// The file name of libLLVM.
    pub fn shared_library_name(self) -> String {
        format!("libLLVM.so.{}.1", self.0)
    }

    /// The path of libLLVM.
    pub fn shared_library(self) -> Result<PathBuf, Missing> {
        // Debian keeps it with the system's libraries, and links it into `lib` only for developers.
        let folders = ["lib", "lib64", "../x86_64-linux-gnu"];
        self.find(&folders, &self.shared_library_name(), format!("libllvm{}", self.0))
    }

    /// The path of libomp, the OpenMP runtime for the host's own threads.
    pub fn libomp(self) -> Result<PathBuf, Missing> {
        self.find(RUNTIME_FOLDERS, "libomp.so", format!("libomp-{}-dev", self.0))
    }

    /// The name under which its programs ask for the host runtime.
    pub fn soname(self) -> String {
        format!("{SONAME_STEM}{}.1", self.0)
    }

    fn find_resource(self, name: &str, package: String) -> Result<PathBuf, Missing> {
        let folders = ["lib", "lib64"].map(|lib| format!("{lib}/clang/{}", self.0));
        self.find(&[&folders[0], &folders[1]], name, package)
    }

    fn find(self, folders: &[&str], name: &str, package: String) -> Result<PathBuf, Missing> {
        let is_other = |root: &Path| {
            let versions = versions_in(root);
            !versions.is_empty() && !versions.contains(&self.0)
        };
        let (roots, detail) = self.roots();
        roots
            .iter()
            .filter(|root| !is_other(root))
            .flat_map(|root| folders.iter().map(move |folder| root.join(folder).join(name)))
            .find(|path| path.exists())
            .ok_or_else(|| Missing { name: name.to_owned(), package, release: self.0, detail })
    }

    /// Installations to search, best first, and words for them. A chosen one is the only one for its release.
    fn roots(self) -> (Vec<PathBuf>, String) {
        if let Some(root) = chosen_root() {
            let versions = versions_in(&root);
            let place = format!(" in {ROOT_VARIABLE}={}", root.display());
            match versions.iter().max() {
                _ if versions.contains(&self.0) => return (vec![root], place),
                _ if versions.iter().any(|it| RELEASES.contains(it)) => {}
                Some(other) => return (vec![root], format!("{place}, which holds LLVM {other}")),
                None => return (vec![root], place),
            }
        }
        let path = env::var_os("PATH").unwrap_or_default();
        let on_path = |name: String| {
            env::split_paths(&path).filter_map(move |folder| root_of(&folder.join(&name)))
        };
        let roots = on_path(format!("clang-{}", self.0))
            .chain([format!("/usr/lib/llvm-{}", self.0).into()])
            .chain(on_path("clang".into()).filter(|it| versions_in(it).contains(&self.0)))
            .chain(crate::user_tool(&self.user_tool()));
        (roots.collect(), String::new())
    }
}

/// Chooses the installation of `compiler` for the rest of this process, if that is a release of clang
/// other than the one that would be chosen.
pub fn follow(compiler: &Path) {
    let is_other = |root: &PathBuf| {
        let versions = versions_in(root);
        !versions.is_empty() && !versions.contains(&Release::chosen().0)
    };
    if let Some(root) = root_of(compiler).filter(is_other) {
        _ = PARENTS_ROOT.set(root);
    }
}

const SONAME_STEM: &str = "libomptarget.so.";

/// Fails if `library` is LLVM's host runtime, of a release whose programs Ferry would misread.
pub fn check_host_runtime(library: &str) -> Result<(), String> {
    let name = library.rsplit('/').next().unwrap_or(library);
    match name.strip_prefix(SONAME_STEM) {
        Some(version) if RELEASES.iter().all(|&it| Release(it).soname() != name) => Err(format!(
            "the program was linked against the runtime of LLVM {version}, which Ferry cannot stand in for\n\
             help: build it with clang {RELEASES_IN_WORDS}"
        )),
        _ => Ok(()),
    }
}

/// Fails if [`ROOT_VARIABLE`] names a release that is not in [`RELEASES`], which no package would fix.
pub fn check_chosen_version() -> Result<(), Missing> {
    let versions = chosen_root().map(|root| versions_in(&root)).unwrap_or_default();
    if versions.is_empty() || versions.iter().any(|it| RELEASES.contains(it)) {
        return Ok(());
    }
    tool("clang").map(drop)
}

/// The path of a program such as `clang`, `opt` or `ld.lld`.
pub fn tool(name: &str) -> Result<PathBuf, Missing> {
    OWN.tool(name)
}

/// The path of libLLVM.
pub fn shared_library() -> Result<PathBuf, Missing> {
    OWN.shared_library()
}

/// The path of the main header of libLLVM's C API.
pub fn c_header() -> Result<PathBuf, Missing> {
    OWN.find(&["include"], "llvm-c/Core.h", format!("llvm-{MAJOR_VERSION}-dev"))
}

/// The folder of clang's own headers for CUDA, which stand in for some of the C++ library's.
pub fn cuda_wrappers() -> Result<PathBuf, Missing> {
    OWN.find_resource("include/cuda_wrappers", format!("libclang-common-{MAJOR_VERSION}-dev"))
}

/// The path of libomp.
pub fn libomp() -> Result<PathBuf, Missing> {
    OWN.libomp()
}

/// The path of LLVM's own offloading runtime, which Ferry is compared with.
pub fn libomptarget() -> Result<PathBuf, Missing> {
    OWN.find(RUNTIME_FOLDERS, crate::SONAME, format!("liboffload-{MAJOR_VERSION}-dev"))
}

/// The path of AddressSanitizer's runtime, as `-shared-libasan` links it.
pub fn shared_asan_runtime() -> Result<PathBuf, Missing> {
    let search = |name| OWN.find_resource(name, format!("libclang-rt-{MAJOR_VERSION}-dev"));
    search("lib/x86_64-unknown-linux-gnu/libclang_rt.asan.so")
        .or_else(|_| search("lib/linux/libclang_rt.asan-x86_64.so"))
}

/// Where distributions and LLVM's own releases put the runtimes.
const RUNTIME_FOLDERS: &[&str] =
    &["lib", "lib64", "lib/x86_64-unknown-linux-gnu", "lib/aarch64-unknown-linux-gnu"];

fn chosen_root() -> Option<PathBuf> {
    PARENTS_ROOT.get().cloned().or_else(|| read_path(ROOT_VARIABLE))
}

/// The releases in `root`. Clang keeps its headers in a folder named for its own.
fn versions_in(root: &Path) -> Vec<u32> {
    let folders = ["lib/clang", "lib64/clang"].map(|folder| fs::read_dir(root.join(folder)));
    let entries = folders.into_iter().flatten().flatten().flatten();
    entries.filter_map(|it| it.file_name().to_str()?.split('.').next()?.parse().ok()).collect()
}

/// The installation that holds `clang`. On `PATH` that name may also lead to ccache or distcc, whose
/// `/usr` has some other release as its `clang`.
fn root_of(clang: &Path) -> Option<PathBuf> {
    let program = clang.canonicalize().ok()?;
    let is_clang = program.file_name()?.as_encoded_bytes().starts_with(b"clang");
    program.ancestors().nth(2).filter(|_| is_clang).map(PathBuf::from)
}
