//! Where a test program runs.

use std::env::consts::ARCH;

/// A kind of image, and the runtime and plugin that run it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Device {
    /// A CPU image on the `host` plugin.
    Host,
    /// NVPTX bitcode on the virtual GPU.
    Nvptx,
    /// AMDGPU bitcode on the virtual GPU.
    Amdgpu,
    /// SPIR-V, which has no virtual form: it runs on an Intel GPU, or on the stand-in for its driver.
    Spirv,
    /// The binary of [`Device::Host`] on LLVM's own library, as a check on the test itself.
    Llvm,
}

impl Device {
    /// Ferry's own devices.
    pub const ALL: [Self; 3] = [Self::Host, Self::Nvptx, Self::Amdgpu];
    /// The two faces of the virtual GPU.
    pub const GPUS: [Self; 2] = [Self::Nvptx, Self::Amdgpu];

    /// Its name in directives and in the names of tests.
    pub fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Nvptx => "nvptx",
            Self::Amdgpu => "amdgpu",
            Self::Spirv => "spirv",
            Self::Llvm => "llvm",
        }
    }

    /// The flag that builds for it.
    pub fn flag(self) -> String {
        match self {
            Self::Host | Self::Llvm => format!("-fopenmp-targets={ARCH}-pc-linux-gnu"),
            Self::Nvptx => "--offload-arch=sm_90".into(),
            Self::Amdgpu => "--offload-arch=gfx90a".into(),
            Self::Spirv => "-fopenmp-targets=spirv64-intel".into(),
        }
    }

    /// The value of `FERRY_DEVICE` that picks it.
    pub fn plugin(self) -> &'static str {
        match self {
            Self::Host | Self::Llvm => "host",
            Self::Nvptx | Self::Amdgpu => "vgpu",
            Self::Spirv => "level-zero",
        }
    }

    /// The triple of its device runtime, if it has one.
    pub fn triple(self) -> Option<&'static str> {
        match self {
            Self::Host | Self::Spirv | Self::Llvm => None,
            Self::Nvptx => Some("nvptx64-nvidia-cuda"),
            Self::Amdgpu => Some("amdgcn-amd-amdhsa"),
        }
    }
}
