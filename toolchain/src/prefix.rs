//! The layout of a Ferry installation. It holds no absolute path, so it can be moved.
//!
//! ```text
//! bin/ferry, bin/ferry-cc, bin/ferry-c++, bin/ferry-fortran, bin/ferry-nvcc, bin/ferry-hipcc, bin/ferry-hip
//! bin/llvm-omp-kernel-replay
//! include/ferry.h, include/ferry/
//! lib/cmake/Ferry/, lib/pkgconfig/ferry.pc, lib/ferry/*.rsp
//! lib/libomptarget.so.22.1, lib/libomptarget.so, lib/libferry-cudart.so
//! lib/libomptarget.so.21.1, lib/libomptarget.so.23.1
//! lib/libomptarget-nvptx.bc
//! lib/<triple>/libompdevice.a
//! libexec/ferry/clang-nvlink-wrapper, ld.lld
//! libexec/ferry/clang/llvm-offload-binary, clang-offload-packager
//! libexec/ferry/link/clang-linker-wrapper
//! libexec/ferry/flang/flang, ptxas
//! ```

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::llvm::{RELEASES, Release};

/// What clang runs to link code for NVIDIA GPUs.
pub const NVIDIA_LINKER: &str = "clang-nvlink-wrapper";

/// What clang runs to link code for AMD GPUs and the `host` device.
pub const LLD: &str = "ld.lld";

/// What clang runs to pack a source's device code into the host's object.
pub const PACKAGER: &str = "llvm-offload-binary";

/// The same, for clang 21.
pub const OLD_PACKAGER: &str = "clang-offload-packager";

/// What clang runs to link a program that offloads.
pub const LINKER_WRAPPER: &str = "clang-linker-wrapper";

/// What flang's driver runs to compile a source for the host or a device.
pub const FLANG: &str = "flang";

/// What flang's driver runs to assemble code for NVIDIA GPUs.
pub const NVIDIA_ASSEMBLER: &str = "ptxas";

/// The name under which programs built by clang 22 ask for the host runtime.
pub const SONAME: &str = "libomptarget.so.22.1";

/// The subcommands that drive a compiler. Each is also installed as `ferry-<name>`.
/// CMake refuses a compiler for HIP whose name has `hipcc` in it, so that one has a second name.
pub const COMPILERS: [&str; 6] = ["cc", "c++", "fortran", "nvcc", "hipcc", "hip"];

/// The name of LLVM's tool, under which `ferry replay` is also installed.
pub const KERNEL_REPLAY: &str = "llvm-omp-kernel-replay";

/// The folder of an installation, which need not exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefix {
    root: PathBuf,
}

impl Prefix {
    /// The installation under `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The folder that holds `bin` and `lib`.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder of the commands.
    pub fn bin(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// The folder of the libraries.
    pub fn lib(&self) -> PathBuf {
        self.root.join("lib")
    }

    /// The folder of the C headers.
    pub fn include(&self) -> PathBuf {
        self.root.join("include")
    }

    /// A value for `PATH` on which this installation's commands come first.
    pub fn search_path(&self) -> OsString {
        let rest = env::var_os("PATH").unwrap_or_default();
        OsString::from_iter([self.bin().into(), ":".into(), rest])
    }

    /// The `ferry` command.
    pub fn ferry(&self) -> PathBuf {
        self.bin().join("ferry")
    }

    /// Where `ferry` has the names [`NVIDIA_LINKER`] and [`LLD`], under which clang starts it
    /// for the device link.
    pub fn device_linkers(&self) -> PathBuf {
        self.root.join("libexec/ferry")
    }

    /// Where `ferry` has the name [`LINKER_WRAPPER`].
    pub fn link_wrappers(&self) -> PathBuf {
        self.device_linkers().join("link")
    }

    /// Where `ferry` has the names [`PACKAGER`] and [`OLD_PACKAGER`].
    pub fn clang_wrappers(&self) -> PathBuf {
        self.device_linkers().join("clang")
    }

    /// Where `ferry` has the names [`FLANG`] and [`NVIDIA_ASSEMBLER`].
    pub fn flang_wrappers(&self) -> PathBuf {
        self.device_linkers().join("flang")
    }

    /// The host runtime.
    pub fn host_library(&self) -> PathBuf {
        self.lib().join(SONAME)
    }

    /// The libraries that lead to it from the names that other releases of LLVM give theirs.
    pub fn host_library_aliases(&self) -> impl Iterator<Item = PathBuf> {
        let names = RELEASES.into_iter().map(|it| Release(it).soname());
        names.filter(|it| it != SONAME).map(|it| self.lib().join(it))
    }

    /// The library with the names of CUDA's and HIP's functions.
    pub fn cudart_library(&self) -> PathBuf {
        self.lib().join("libferry-cudart.so")
    }

    /// The device runtime for a triple such as `nvptx64-nvidia-cuda`, as the device link takes it.
    pub fn device_archive(&self, triple: &str) -> PathBuf {
        self.lib().join(triple).join("libompdevice.a")
    }

    /// The NVPTX device runtime, as clang links it into each source file without LTO.
    pub fn nvptx_bitcode(&self) -> PathBuf {
        self.lib().join("libomptarget-nvptx.bc")
    }
}
