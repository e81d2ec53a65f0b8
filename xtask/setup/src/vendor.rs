//! The GPU vendors' tools and headers, in fixed versions so that figures and checks repeat.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ferry_builder::files;
use ferry_builder::setup::{self, Need};
use ferry_toolchain::{cuda, rocm};

use crate::apt;

/// Installs the parts of the CUDA toolkit that clang needs, with `cuobjdump`, `nvdisasm` and the headers
/// of CUDA C++, and returns the folder for `--cuda-path`.
///
/// Native code from CUDA 12 runs on drivers from 525 on, whereas that from 13 needs 580.
pub fn cuda() -> Result<PathBuf> {
    let packages = [
        "--no-deps",
        "cuda-cccl_linux-64=12.9",
        "cuda-crt-dev_linux-64=12.9",
        "cuda-cudart-dev_linux-64=12.9",
        "cuda-cuobjdump=12.9",
        "cuda-nvcc-tools=12.9",
        "cuda-nvdisasm=12.9",
        "cuda-nvml-dev=12.9",
        "cuda-nvvm-tools=12.9",
        "cuda-profiler-api=12.9",
        // clang's own header for CUDA includes one of this.
        "libcurand-dev=10.3",
    ];
    let root = setup::conda(cuda::USER_TOOL, &packages)?;
    // clang reads the version from `include/cuda.h`.
    files::symlink(Path::new("targets/x86_64-linux/include"), &root.join("include"))?;
    Ok(root)
}

/// Installs ROCm's device libraries, and HSA headers new enough to have virtual memory. Returns
/// their folder.
pub fn rocm() -> Result<PathBuf> {
    setup::conda(rocm::USER_TOOL, &["--no-deps", "rocm-device-libs=6.4", "rocr-runtime=6.3"])
}

/// Installs Debian's headers of HIP, and returns their folder.
pub fn hip() -> Result<PathBuf> {
    apt::install(&[Need::File("/usr/include/hip/hip_runtime.h", "libamdhip64-dev")])?;
    Ok("/usr/include/hip".into())
}

/// Installs Debian's build of ROCm's runtime, where the system's loader finds it.
pub fn rocm_runtime() -> Result<()> {
    let library = "/usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1";
    apt::install(&[Need::File(library, "libhsa-runtime64-1")])
}

/// Installs Level Zero's loader, Intel's compiler, and the linker that clang needs for SPIR-V. Returns
/// the folder of `ze_api.h`.
pub fn level_zero() -> Result<PathBuf> {
    const HEADER: &str = "/usr/include/level_zero/ze_api.h";
    apt::install(&[
        Need::File(HEADER, "libze-dev"),
        Need::Program("ocloc", "intel-opencl-icd"),
        Need::Program("spirv-link", "spirv-tools"),
    ])?;
    Ok(Path::new(HEADER).with_file_name(""))
}
