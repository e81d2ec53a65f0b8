//! Clang 19 with LLVM's own host and device runtimes, which Ferry is measured against on GPUs.
//! It is the last release whose device runtime Debian ships.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ferry_toolchain::user_tool;

use crate::setup::{self, Need};
use crate::{Fingerprint, Run, files, status, vendor};

const CLANG: &str = "/usr/lib/llvm-19/bin/clang";

/// These conflict with the packages of LLVM 22, so they are unpacked and not installed.
const RUNTIME_PACKAGES: [&str; 2] = ["libomp-19-dev", "libomp5-19"];

/// The installed compiler and runtimes.
pub struct Llvm19 {
    lib: PathBuf,
}

impl Llvm19 {
    /// Installs whatever is missing.
    pub fn install() -> Result<Self> {
        setup::packages(&[
            Need::File(CLANG, "clang-19"),
            Need::File("/usr/lib/llvm-19/bin/clang-linker-wrapper", "clang-tools-19"),
            Need::File("/usr/lib/llvm-19/bin/ld.lld", "lld-19"),
        ])?;
        let root = user_tool("llvm-19").context("there is no folder for tools\nhelp: set HOME")?;
        files::create_folder(&root)?;
        // Other checkouts share the folder.
        let lock = File::create(root.with_added_extension("lock"))?;
        lock.lock()?;
        let lib = root.join("usr/lib/llvm-19/lib");
        let stamp = root.with_added_extension("stamp");
        let mut inputs = Fingerprint::default();
        inputs.metadata(Path::new(CLANG))?.refresh(&stamp, &[&lib], || unpack_runtimes(&root))?;
        Ok(Self { lib })
    }

    /// The folder of its `libomp`, `libomptarget` and device runtimes.
    pub fn lib(&self) -> &Path {
        &self.lib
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

fn unpack_runtimes(root: &Path) -> Result<()> {
    status("Unpacking", format!("{} (apt) in {}", RUNTIME_PACKAGES.join(" "), root.display()));
    let downloads = root.join("downloads");
    files::create_folder(&downloads)?;
    let mut download = Command::new("apt-get");
    download.args(["-qq", "-o", "APT::Sandbox::User=root", "download"]).args(RUNTIME_PACKAGES);
    download.current_dir(&downloads).run()?;
    for package in files::walk(&downloads)? {
        Command::new("dpkg-deb").arg("--extract").arg(package).arg(root).run()?;
    }
    Ok(std::fs::remove_dir_all(downloads)?)
}
