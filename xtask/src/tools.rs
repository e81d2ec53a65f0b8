//! `cargo xtask setup`.

use anyhow::Result;
use clap::ValueEnum;
use ferry_builder::status;
use ferry_setup::{clang, vendor};
use ferry_toolchain::llvm::Release;

#[derive(Clone, Copy, ValueEnum)]
pub enum Tools {
    /// ptxas, nvlink, libdevice and CUDA's headers
    Cuda,
    /// ROCm's maths library, and the HSA headers
    Rocm,
    /// HIP's headers
    Hip,
    /// clang 21, with its libLLVM and libomp
    #[value(name = "llvm-21")]
    Llvm21,
    /// The same for clang 23
    #[value(name = "llvm-23")]
    Llvm23,
    /// All of those, and the packages that the tests need
    Tests,
}

impl Tools {
    pub fn install(self) -> Result<()> {
        let folder = match self {
            Self::Cuda => vendor::cuda()?,
            Self::Rocm => vendor::rocm()?,
            Self::Hip => vendor::hip()?,
            Self::Llvm21 => clang::install(Release(21))?,
            Self::Llvm23 => clang::install(Release(23))?,
            Self::Tests => {
                crate::checks::install_packages()?;
                return [Self::Cuda, Self::Rocm, Self::Llvm21, Self::Llvm23]
                    .into_iter()
                    .try_for_each(Self::install);
            }
        };
        status("Ready", folder.display());
        Ok(())
    }
}
