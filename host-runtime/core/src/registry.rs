//! The libraries of the process.

use std::ffi::CString;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use ferry_plugin::HostAddr;
use ferry_settings::stderr;

use crate::{Config, Device, Error, Kernel, Library, LoadedImage, Result, Stream};
use crate::{device, library, lock, selection};

/// Never held across a call to the dynamic loader.
static LIBRARIES: Mutex<Vec<Arc<Library>>> = Mutex::new(Vec::new());
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// What a language does with the images of its libraries. `()` does nothing.
pub trait Language: Send + Sync {
    /// `image` is loaded, and its constructors have yet to run.
    fn on_load(&self, _image: &LoadedImage, _stream: &mut Stream) -> Result<()> {
        Ok(())
    }

    /// The library of `image` is gone.
    fn on_unload(&self, _image: &LoadedImage) {}
}

impl Language for () {}

/// Adds a library, and numbers the devices that can run it. If there is none that is the error, and
/// the library is added all the same, so that a launch can explain its failure.
///
/// # Safety
/// Until [`unload`], its variables are valid host memory and its code is sound to run.
pub unsafe fn register(library: &Arc<Library>, language: &'static dyn Language) -> Result<()> {
    let images = library.images();
    let selection = library::identify(&images)
        .and_then(|(_, images)| selection::select(&images, Config::get().forced_plugin));
    _ = library.language.set(language);
    lock(&LIBRARIES).push(Arc::clone(library));
    GENERATION.fetch_add(1, Ordering::Release);

    let (selection, known) = (selection?, Device::count());
    selection.devices.into_iter().try_for_each(|it| device::add(it).map(drop))?;
    if let Some(cause) = selection.fallback_because.filter(|_| Device::count() > known) {
        stderr::note(format_args!(
            "running on the virtual GPU ({cause}); FERRY_DEVICE=vgpu hides this line"
        ));
    }
    Ok(())
}

/// Runs the device destructors of a library that is closing, or whose process is ending. Its kernels
/// still work, since its host destructors may be yet to run.
pub fn retire(library: &Library) -> Result<()> {
    library.detach();
    library.loaded_images().iter().try_for_each(|image| image.run_destructors())
}

/// Forgets a retired library.
pub fn unload(library: &Arc<Library>) {
    lock(&LIBRARIES).retain(|other| !Arc::ptr_eq(other, library));
    GENERATION.fetch_add(1, Ordering::Release);
    // SAFETY: the library is gone, so none of its kernels is running.
    library.loaded_images().iter().for_each(|image| unsafe { image.unload() });
}

/// Unloads a library's image from `device`, so that its variables start afresh at its next use.
///
/// # Safety
/// None of its kernels is running there.
pub unsafe fn reset(library: &Library, device: &Device) {
    GENERATION.fetch_add(1, Ordering::Release);
    // SAFETY: the same contract, and the new generation makes callers look their kernels up again.
    library.take_image(device).inspect(|image| unsafe { image.unload() });
}

/// The registered libraries.
pub fn libraries() -> Vec<Arc<Library>> {
    lock(&LIBRARIES).clone()
}

/// A number that changes with the set of libraries.
#[inline]
pub fn generation() -> u64 {
    GENERATION.load(Ordering::Acquire)
}

/// The library and symbol of the kernel that the host knows as `key`.
pub fn find_kernel(key: HostAddr) -> Option<(Arc<Library>, CString)> {
    let libraries = lock(&LIBRARIES);
    libraries.iter().find_map(|it| it.kernel_name(key).map(|symbol| (Arc::clone(it), symbol)))
}

/// That kernel on the device of `stream`. This loads its library if need be.
#[cold]
pub fn load_kernel(key: HostAddr, stream: &mut Stream) -> Result<Kernel> {
    let (library, symbol) = find_kernel(key).ok_or(Error::UnknownKernel(key))?;
    // Loading an image is no part of the statement that happens to need it first.
    let origin = stream.context.origin.take();
    let image = library.load(stream);
    stream.context.origin = origin;
    Kernel::new(image?, &symbol)
}
