//! A kernel of a loaded image.

use std::ffi::CStr;
use std::sync::Arc;

use ferry_abi::environment::ExecutionMode;
use ferry_plugin::{KernelHandle, KernelLimits};

use crate::{Error, LoadedImage, Result};

/// A kernel that is ready to launch on one device.
pub struct Kernel {
    name: String,
    image: Arc<LoadedImage>,
    pub(crate) handle: KernelHandle,
    mode: ExecutionMode,
    limits: KernelLimits,
}

impl Kernel {
    /// The kernel called `symbol` in `image`, with all that its device allows.
    pub fn new(image: Arc<LoadedImage>, symbol: &CStr) -> Result<Self> {
        let missing = || Error::MissingSymbol { name: symbol.to_owned(), is_kernel: true };
        let ferry_plugin::Kernel { handle, limits } =
            image.module().kernel(symbol)?.ok_or_else(missing)?;
        let name = symbol.to_string_lossy().into_owned();
        Ok(Self { name, image, handle, mode: ExecutionMode::empty(), limits })
    }

    /// The same kernel, for a language that starts its threads in a `mode` and may narrow its limits.
    pub fn configured(self, mode: ExecutionMode, limits: KernelLimits) -> Self {
        Self { mode, limits, ..self }
    }

    /// Its symbol.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The image that it is in.
    #[inline]
    pub fn image(&self) -> &Arc<LoadedImage> {
        &self.image
    }

    /// How its threads start. It is empty if all run the kernel's own code from its first line.
    #[inline]
    pub fn mode(&self) -> ExecutionMode {
        self.mode
    }

    /// The grids that it can run on.
    #[inline]
    pub fn limits(&self) -> &KernelLimits {
        &self.limits
    }
}
