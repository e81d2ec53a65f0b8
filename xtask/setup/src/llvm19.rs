//! Clang 19 with LLVM's own host and device runtimes, which Ferry is measured against on GPUs.
//! It is the last release whose device runtime Debian ships.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use ferry_builder::setup::{self, Need};
use ferry_builder::{Fingerprint, Run, files, status};
use ferry_toolchain::llvm;

use crate::{apt, vendor};

const CLANG: &str = "/usr/lib/llvm-19/bin/clang";

/// These conflict with the packages of LLVM 22, so they are unpacked and not installed.
const RUNTIME_PACKAGES: [&str; 2] = ["libomp-19-dev", "libomp5-19"];

/// The archives of LLVM that read object files.
const LIBRARY_PARTS: &str = "AsmParser BinaryFormat BitReader BitstreamReader Core Demangle \
    IRReader MC MCParser Object Remarks Support TargetParser TextAPI";

/// The second names temporary files, and would alone rule out machines with glibc 2.35.
const GLUE: &str = "void nothing(void) {}\n\
    long random(void); unsigned arc4random(void) { return random(); }";

/// The installed compiler and runtimes.
pub struct Llvm19 {
    lib: PathBuf,
}

impl Llvm19 {
    /// Installs whatever is missing.
    pub fn install() -> Result<Self> {
        apt::install(&[
            Need::File(CLANG, "clang-19"),
            Need::File("/usr/lib/llvm-19/bin/clang-linker-wrapper", "clang-tools-19"),
            Need::File("/usr/lib/llvm-19/bin/ld.lld", "lld-19"),
        ])?;
        let (root, _lock) = setup::lock_tool("llvm-19")?;
        let lib = root.join("usr/lib/llvm-19/lib");
        let stamp = root.with_added_extension("stamp");
        let mut inputs = Fingerprint::default();
        inputs
            .metadata(Path::new(CLANG))?
            .refresh(&stamp, &[&lib], || unpack(&RUNTIME_PACKAGES, &root))?;
        Ok(Self { lib })
    }

    /// The folder of its `libomp`, `libomptarget` and device runtimes.
    pub fn lib(&self) -> &Path {
        &self.lib
    }

    /// Links, and returns the path of, a `libLLVM.so.19.1` with only the parts that `libomptarget`
    /// needs for native images. Debian's is over 100 MB, and needs more from the system.
    pub fn small_libllvm(&self) -> Result<PathBuf> {
        let folder = self.lib.join("small");
        let library = folder.join("libLLVM.so.19.1");
        let runtime = self.lib.join("libomptarget.so.19.1");
        files::create_folder(&folder)?;
        let mut inputs = Fingerprint::default();
        inputs.metadata(&runtime)?.text(LIBRARY_PARTS).text(GLUE);
        inputs.refresh(&folder.join("stamp"), &[&library], || {
            let scratch = folder.join("scratch");
            unpack(&["llvm-19-dev"], &scratch)?;
            link_small_libllvm(&runtime, &scratch, &library)?;
            Ok(std::fs::remove_dir_all(scratch)?)
        })?;
        Ok(library)
    }

    /// `clang -fopenmp`, offloading to `processor`, such as `sm_90` or `gfx90a`. Add `-foffload-lto`
    /// to link the device runtime as bitcode. For AMD that is always so, and there is no maths.
    pub fn clang(&self, processor: &str) -> Result<Command> {
        let mut clang = Command::new(CLANG);
        clang.arg("-fopenmp").arg(format!("--offload-arch={processor}"));
        clang.arg("-isystem").arg(self.lib.join("clang/19/include")).arg("-L").arg(&self.lib);
        clang.arg("-Qunused-arguments");
        if processor.starts_with("sm_") {
            let toolkit = vendor::cuda()?;
            clang.arg(joined("--cuda-path=", &toolkit)).arg("-Wno-unknown-cuda-version");
            clang.arg(joined("--libomptarget-nvptx-bc-path=", &self.lib));
        } else {
            clang.args(["-nogpulib", "-lomptarget.devicertl"]);
        }
        Ok(clang)
    }
}

fn joined(flag: &str, path: &Path) -> std::ffi::OsString {
    [flag.as_ref(), path.as_os_str()].into_iter().collect()
}

fn link_small_libllvm(runtime: &Path, scratch: &Path, library: &Path) -> Result<()> {
    let mut list = Command::new(llvm::tool("llvm-nm")?);
    let imports = list.args(["--dynamic", "--undefined-only", "-j"]).arg(runtime).read()?;
    let names = Vec::from_iter(imports.lines().filter_map(|line| line.strip_suffix("@LLVM_19.1")));
    // What the archives lack belongs to the JIT, which only has to construct its options.
    let rules = names.iter().map(|name| format!("EXTERN({name}) PROVIDE({name} = nothing);\n"));
    let version = format!("VERSION {{ LLVM_19.1 {{ global: {}; local: *; }}; }}", names.join("; "));
    files::write(&scratch.join("exports.ld"), String::from_iter(rules) + &version)?;
    files::write(&scratch.join("glue.c"), GLUE)?;
    let mut clang = Command::new(llvm::tool("clang")?);
    clang.current_dir(scratch).args(["-shared", "-fPIC", "-fuse-ld=lld", "-s", "glue.c"]);
    clang.args(["-Wl,exports.ld,--gc-sections,-soname,libLLVM.so.19.1", "-Lusr/lib/llvm-19/lib"]);
    clang.args(LIBRARY_PARTS.split_whitespace().map(|part| format!("-lLLVM{part}")));
    clang.args(["-lstdc++", "-lm", "-o"]).arg(library).run()
}

fn unpack(packages: &[&str], root: &Path) -> Result<()> {
    status("Unpacking", format!("{} (apt) in {}", packages.join(" "), root.display()));
    let downloads = root.join("downloads");
    files::create_folder(&downloads)?;
    let mut download = Command::new("apt-get");
    download.args(["-qq", "-o", "APT::Sandbox::User=root", "download"]).args(packages);
    download.current_dir(&downloads).run()?;
    for package in files::walk(&downloads)? {
        Command::new("dpkg-deb").arg("--extract").arg(package).arg(root).run()?;
    }
    Ok(std::fs::remove_dir_all(downloads)?)
}
