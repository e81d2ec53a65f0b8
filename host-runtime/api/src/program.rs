//! Device code, loaded.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use ferry_runtime::abi::registration::Requires;
use ferry_runtime::{ImageBytes, Library, Runtime};
use ferry_settings::stderr;

use crate::{Device, Error, Result, start};

/// The kernels of one crate, in an image for each architecture that it was built for.
pub struct Program {
    library: Registered,
    device: Device,
}

struct Registered(Arc<Library>);

impl Program {
    /// Loads images from files.
    ///
    /// # Safety
    /// As [`Program::new`].
    pub unsafe fn open(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let read = |path: &Path| {
            let unreadable = |cause| format!("cannot read the image {}: {cause}", path.display());
            fs::read(path).map_err(|cause| Error::Request(unreadable(cause)))
        };
        let images: Result<Vec<_>> = paths.into_iter().map(|path| read(path.as_ref())).collect();
        // SAFETY: the same contract.
        unsafe { Self::new(images?) }
    }

    /// Loads images from memory. It is an error if no device can run one.
    ///
    /// # Safety
    /// The images are code that you trust: each kernel is sound for any grid and any arguments that
    /// its signature allows. A kernel crate without `unsafe` is.
    pub unsafe fn new(images: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Self> {
        let images = images.into_iter().map(|image| ImageBytes::Owned(image.as_ref().into()));
        let library = Library::new(images.collect(), Vec::new(), Requires::empty());
        let (runtime, library) = (start::runtime()?, Registered(Arc::new(library)));
        // SAFETY: it has no variables, and the caller vouches for its code.
        unsafe { runtime.register(&library.0)? };
        let device = runtime.devices().find(|device| library.0.runs_on(device));
        let device = device.ok_or_else(|| Error::Request("it has no images".to_owned()))?;
        Ok(Self { library, device: Device(device) })
    }

    /// The device to use if you have no preference: a GPU if one can run it, else the virtual GPU.
    pub fn device(&self) -> Device {
        self.device
    }

    /// Whether one of its images suits `device`.
    pub fn runs_on(&self, device: Device) -> bool {
        self.library().runs_on(device.0)
    }

    pub(crate) fn library(&self) -> &Library {
        &self.library.0
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        let runtime = Runtime::get();
        runtime.retire(&self.0).unwrap_or_else(stderr::warn);
        runtime.unload(&self.0);
    }
}
