//! Where the images of the recorded device lie, and which addresses in them their globals start with.
//!
//! An address that the loader or a constructor put in a global is put there again at replay. Any
//! other address of an image is stale then.

use std::collections::BTreeMap;
use std::ptr;

use ferry_runtime::plugin::DeviceAddr;
use ferry_runtime::{Device, DeviceGlobal, Kernel, LoadedImage};

use crate::memory::{Memory, words};
use crate::unsaved::Unsaved;
use crate::{Global, Result};

#[derive(Default)]
pub struct Images(BTreeMap<usize, Known>);

#[derive(Default)]
struct Known {
    span: Option<Unsaved>,
    heap: Option<Unsaved>,
    /// Globals that are to be read once the constructors have run.
    unread: Vec<DeviceGlobal>,
    /// Where each address is, and what it is.
    initial_addresses: BTreeMap<DeviceAddr, u64>,
}

/// The image itself moves after it is announced; its module does not.
fn key(image: &LoadedImage) -> usize {
    ptr::from_ref(image.module()).addr()
}

impl Images {
    pub fn add(&mut self, device: &Device, image: &LoadedImage, memory: &mut Memory) -> Result<()> {
        let known = self.0.entry(key(image)).or_default();
        known.span = Unsaved::image(device, image, None);
        known.unread = image.globals().to_vec();
        known.heap = Unsaved::heap(image, memory)?;
        Ok(())
    }

    pub fn remove(&mut self, image: &LoadedImage) {
        self.0.remove(&key(image));
    }

    /// An image without variables shows where it is only through a kernel.
    pub fn locate(&mut self, device: &Device, kernel: &Kernel) {
        let known = self.0.entry(key(kernel.image())).or_default();
        known.span = known.span.or_else(|| Unsaved::image(device, kernel.image(), Some(kernel)));
    }

    /// Call it after constructors, and before any construct does its work.
    pub fn read_initial_addresses(&mut self, memory: &mut Memory) -> Result<()> {
        for Known { span, unread, initial_addresses, .. } in self.0.values_mut() {
            for global in unread.drain(..) {
                let note = |start, chunk: &[u8]| {
                    let found =
                        words(chunk).filter(|(_, it)| span.is_some_and(|s| s.contains(*it)));
                    initial_addresses
                        .extend(found.map(|(at, it)| (global.device + start + at, it)));
                    Ok(())
                };
                // SAFETY: the image is loaded, and the caller has the device to itself.
                unsafe { memory.read(global.device, global.host.bytes(), note)? };
            }
        }
        Ok(())
    }

    /// # Safety
    /// No work is using the globals of `image`.
    pub unsafe fn globals(&self, image: &LoadedImage, memory: &mut Memory) -> Result<Vec<Global>> {
        let initial = self.0.get(&key(image)).map(|known| &known.initial_addresses);
        let describe = |global: &DeviceGlobal| {
            let (address, bytes) = (global.device, global.host.bytes());
            let mut initial_addresses = Vec::new();
            for (&at, &value) in initial.iter().flat_map(|it| it.range(address..address + bytes)) {
                // SAFETY: the word lies in the global.
                if unsafe { memory.read_word(at)? } == value {
                    initial_addresses.push(at - address);
                }
            }
            let name = global.name.to_string_lossy().into_owned();
            Ok(Global { name, bytes, address: address.0, initial_addresses })
        };
        saved_globals(image).map(describe).collect()
    }

    pub fn unsaved(&self) -> impl Iterator<Item = Unsaved> {
        self.0.values().flat_map(|known| [known.span, known.heap]).flatten()
    }
}

/// The globals that a record holds. An image may list one twice, if two of its files define it.
pub fn saved_globals(image: &LoadedImage) -> impl Iterator<Item = &DeviceGlobal> {
    let mut seen = std::collections::HashSet::new();
    image.globals().iter().filter(move |it| !it.host.is_empty() && seen.insert(&it.name))
}
