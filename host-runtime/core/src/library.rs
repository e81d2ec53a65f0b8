//! The device code of one program or shared library, and its images on each device.

use std::ffi::CString;
use std::sync::{Arc, Mutex, OnceLock};

use ferry_abi::registration::Requires;
use ferry_plugin::{HostAddr, Image};
use rustc_hash::FxHashMap;

use crate::{Device, Entry, EntryKind, Language, LoadedImage, Result, Stream, lock};

/// One image of a library.
#[derive(Clone)]
pub enum ImageBytes {
    /// Part of the library's own file, which is valid until [`retire`](crate::retire).
    Mapped(&'static [u8]),
    /// A copy.
    Owned(Arc<[u8]>),
}

impl ImageBytes {
    fn as_slice(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Owned(bytes) => bytes,
        }
    }

    fn own(&mut self) -> Arc<[u8]> {
        let owned = match self {
            Self::Mapped(bytes) => Arc::from(*bytes),
            Self::Owned(bytes) => Arc::clone(bytes),
        };
        *self = Self::Owned(Arc::clone(&owned));
        owned
    }
}

/// Device code for one or more targets, and the entries that all of its images have.
pub struct Library {
    /// Locked only briefly, since the library's own destructor needs it, under the loader's lock.
    images: Mutex<Vec<ImageBytes>>,
    entries: Vec<Entry>,
    /// Their symbols, by key.
    kernels: Mutex<FxHashMap<HostAddr, CString>>,
    requires: Requires,
    pub(crate) language: OnceLock<&'static dyn Language>,
    /// By device number.
    loads: Mutex<Vec<Arc<Load>>>,
}

/// A failure is kept too, so that it is not compiled again.
type Load = OnceLock<Result<Arc<LoadedImage>>>;

impl Library {
    /// A library that is yet to be registered.
    pub fn new(images: Vec<ImageBytes>, entries: Vec<Entry>, requires: Requires) -> Self {
        let kernels = entries.iter().filter(|entry| entry.kind == EntryKind::Kernel);
        let kernels = Mutex::new(kernels.map(|entry| (entry.host, entry.name.clone())).collect());
        let (language, loads) = Default::default();
        Self { images: Mutex::new(images), entries, kernels, requires, language, loads }
    }

    /// Its entries.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The clauses of its `requires` directives.
    pub fn requires(&self) -> Requires {
        self.requires
    }

    /// The key that launches the kernel called `name`, which need not be among the entries.
    pub fn kernel_key(&self, name: CString) -> HostAddr {
        let mut kernels = lock(&self.kernels);
        if let Some((&key, _)) = kernels.iter().find(|(_, known)| **known == name) {
            return key;
        }
        // The text stays where it is for as long as the library lives, so no other key is the same.
        let key = HostAddr::of(name.as_ptr());
        kernels.insert(key, name);
        key
    }

    /// Whether one of its images suits `device`.
    pub fn runs_on(&self, device: &Device) -> bool {
        choose(&lock(&self.images), device).is_ok()
    }

    pub(crate) fn kernel_name(&self, key: HostAddr) -> Option<CString> {
        lock(&self.kernels).get(&key).cloned()
    }

    /// Whether the host can name any of its variables, and so may need it before its first launch.
    pub fn has_variables(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.kind, EntryKind::Variable(_)))
    }

    /// The images, for a caller that knows that the library's file is still mapped.
    pub(crate) fn images(&self) -> Vec<ImageBytes> {
        lock(&self.images).clone()
    }

    /// The image that suits `device`.
    fn image_for(&self, device: &Device) -> Result<Arc<[u8]>> {
        let mut images = lock(&self.images);
        let index = choose(&images, device)?;
        Ok(images[index].own())
    }

    /// Stops depending on the library's file for anything but a launch, which proves it is there.
    pub(crate) fn detach(&self) {
        if self.has_variables() {
            lock(&self.images).iter_mut().for_each(|image| drop(image.own()));
        }
    }

    /// Its image on the device of `stream`, loaded by the first thread to ask.
    pub fn load(&self, stream: &mut Stream) -> Result<Arc<LoadedImage>> {
        let number = stream.device().number();
        let load = {
            let mut loads = lock(&self.loads);
            let length = loads.len().max(number + 1);
            loads.resize_with(length, Arc::default);
            Arc::clone(&loads[number])
        };
        let language = self.language.get().copied().unwrap_or(&());
        let mut first_load =
            || LoadedImage::load(self.image_for(stream.device())?, &self.entries, language, stream);
        load.get_or_init(|| first_load().map(Arc::new)).clone()
    }

    /// Forgets its image on `device`, and returns that if it was loaded.
    pub(crate) fn take_image(&self, device: &Device) -> Option<Arc<LoadedImage>> {
        std::mem::take(lock(&self.loads).get_mut(device.number())?).get()?.clone().ok()
    }

    /// The images that have been loaded so far.
    pub fn loaded_images(&self) -> Vec<Arc<LoadedImage>> {
        lock(&self.loads).iter().filter_map(|load| load.get()?.as_ref().ok().cloned()).collect()
    }
}

/// The index of the image that suits `device`.
fn choose(images: &[ImageBytes], device: &Device) -> Result<usize> {
    let (indices, known) = identify(images)?;
    Ok(indices[device.candidate().choose_image(&known)?])
}

/// The images of a known kind, with their indices. It is an error if there are only others.
pub(crate) fn identify(images: &[ImageBytes]) -> Result<(Vec<usize>, Vec<Image<'_>>)> {
    let (mut known, mut refusal) = ((Vec::new(), Vec::new()), None);
    for (index, bytes) in images.iter().enumerate() {
        match Image::identify(bytes.as_slice()) {
            Ok(image) => known.extend([(index, image)]),
            Err(reason) => refusal = Some(reason),
        }
    }
    match refusal {
        Some(reason) if known.0.is_empty() => Err(reason.into()),
        _ => Ok(known),
    }
}
