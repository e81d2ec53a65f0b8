//! `cargo xtask setup`.

use anyhow::Result;
use clap::ValueEnum;
use ferry_builder::status;
use ferry_setup::vendor;

#[derive(Clone, Copy, ValueEnum)]
pub enum Tools {
    /// ptxas, nvlink, libdevice and CUDA's headers
    Cuda,
    /// ROCm's maths library, and the HSA headers
    Rocm,
    /// HIP's headers
    Hip,
    /// All of those, and the packages that the tests need
    Tests,
}

impl Tools {
    pub fn install(self) -> Result<()> {
        let folder = match self {
            Self::Cuda => vendor::cuda()?,
            Self::Rocm => vendor::rocm()?,
            Self::Hip => vendor::hip()?,
            Self::Tests => {
                crate::checks::install_packages()?;
                return [Self::Cuda, Self::Rocm].into_iter().try_for_each(Self::install);
            }
        };
        status("Ready", folder.display());
        Ok(())
    }
}
