//! `cargo xtask setup`.

use anyhow::Result;
use clap::ValueEnum;
use ferry_builder::{status, vendor};

#[derive(Clone, Copy, ValueEnum)]
pub enum Vendor {
    /// ptxas, nvlink and libdevice
    Cuda,
    /// ROCm's maths library, and the HSA headers
    Rocm,
}

impl Vendor {
    pub fn install(self) -> Result<()> {
        let folder = match self {
            Self::Cuda => vendor::cuda()?,
            Self::Rocm => vendor::rocm()?,
        };
        status("Ready", folder.display());
        Ok(())
    }
}
