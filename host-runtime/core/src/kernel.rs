//! A kernel of a loaded image.

use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::Arc;

use ferry_abi::environment::ExecutionMode;
use ferry_abi::kernel_language::PARAMETERS_SUFFIX;
use ferry_plugin::{KernelHandle, KernelLimits};
use ferry_symbols::{SourceLocation, Variable};

use crate::{Error, LoadedImage, Result};

/// A kernel that is ready to launch on one device.
pub struct Kernel {
    name: String,
    image: Arc<LoadedImage>,
    pub(crate) handle: KernelHandle,
    mode: ExecutionMode,
    limits: KernelLimits,
    parameters: Option<Vec<Parameter>>,
}

/// One parameter of a kernel.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its bytes among all the arguments.
    pub bytes: Range<usize>,
    /// Its name, which may be unknown.
    pub variable: &'static Variable,
}

impl Parameter {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split(' ');
        let [offset, bytes] = [(); 2].map(|()| words.next()?.parse::<u16>().ok().map(usize::from));
        let name = words.next().filter(|it| !it.is_empty());
        let intern = |name| Variable::intern(name, SourceLocation::UNKNOWN);
        Some(Self {
            bytes: offset?..offset? + bytes?,
            variable: name.map_or(Variable::UNKNOWN, intern),
        })
    }
}

impl Kernel {
    /// The kernel called `symbol` in `image`, with all that its device allows.
    pub fn new(image: Arc<LoadedImage>, symbol: &CStr) -> Result<Self> {
        let missing = || Error::MissingSymbol { name: symbol.to_owned(), is_kernel: true };
        let ferry_plugin::Kernel { handle, limits } =
            image.module().kernel(symbol)?.ok_or_else(missing)?;
        let name = symbol.to_string_lossy().into_owned();
        let description = CString::new(name.clone() + PARAMETERS_SUFFIX).unwrap_or_default();
        let parameters = image.read_constant(&description)?.map(|text| {
            String::from_utf8_lossy(&text).lines().filter_map(Parameter::parse).collect()
        });
        Ok(Self { name, image, handle, mode: ExecutionMode::empty(), limits, parameters })
    }

    /// The same kernel, for a language that starts its threads in a `mode` and may narrow its limits.
    pub fn configured(self, mode: ExecutionMode, limits: KernelLimits) -> Self {
        Self { mode, limits, ..self }
    }

    /// Its symbol.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its parameters, if it is written in CUDA or HIP.
    pub fn parameters(&self) -> Option<&[Parameter]> {
        self.parameters.as_deref()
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
