//! Where the images of the recorded device lie, and which addresses their variables start with.
//!
//! An address that the loader or a constructor put in a variable is put there again at replay. Any
//! other address of an image is stale then.

use std::collections::{BTreeMap, HashSet};

use ferry_runtime::plugin::{DeviceAddr, HostAddr};
use ferry_runtime::{Device, Kernel, LoadedImage, Runtime};

use super::arena::Arena;
use crate::memory::{Memory, is_cpu, words};
use crate::statics::{self, Finder};
use crate::unsaved::Unsaved;
use crate::{Global, Result, spans};

/// By the address of its module, since an image itself moves after it is announced.
#[derive(Default)]
pub struct Images(BTreeMap<HostAddr, Known>);

#[derive(Default)]
struct Known {
    span: Option<Unsaved>,
    heap: Option<Unsaved>,
    variables: Variables,
    /// Where each address is, and what it is. They are read once the constructors have run.
    initial_addresses: Option<BTreeMap<DeviceAddr, u64>>,
}

/// The variables of an image that a record holds.
#[derive(Clone, Default)]
pub struct Variables {
    pub globals: Vec<Global>,
    pub statics: Vec<Global>,
}

impl Variables {
    fn of(image: &LoadedImage) -> Self {
        let new =
            |name, address, bytes| Global { name, bytes, address, initial_addresses: Vec::new() };
        // An image may list one twice, if two of its files define it.
        let mut seen = HashSet::new();
        let globals =
            image.globals().iter().filter(|it| !it.host.is_empty() && seen.insert(&it.name));
        let globals =
            globals.map(|it| new(it.name.to_string_lossy().into(), it.device, it.host.bytes()));
        let finder = Finder::new(image);
        let statics = statics::names(statics::code_of(image)).into_iter();
        let statics =
            statics.filter_map(|name| finder.find(&name).map(|it| new(name, it.address, it.bytes)));
        Self { globals: globals.collect(), statics: statics.collect() }
    }
}

impl Images {
    fn known(&mut self, image: &LoadedImage) -> &mut Known {
        self.0.entry(HostAddr::of(image.module())).or_default()
    }

    pub fn add(&mut self, device: &Device, image: &LoadedImage, memory: &mut Memory) -> Result<()> {
        let known = self.known(image);
        known.span = spans::image(device, image, None);
        known.variables = Variables::of(image);
        known.heap = spans::heap(image, memory)?;
        Ok(())
    }

    pub fn remove(&mut self, image: &LoadedImage) {
        self.0.remove(&HostAddr::of(image.module()));
    }

    /// An image without variables shows where it is only through a kernel.
    pub fn locate(&mut self, device: &Device, kernel: &Kernel) {
        let known = self.known(kernel.image());
        known.span = known.span.or_else(|| spans::image(device, kernel.image(), Some(kernel)));
    }

    /// Call it after constructors, and before any construct does its work.
    pub fn read_initial_addresses(
        &mut self,
        device: &Device,
        arena: &Arena,
        memory: &mut Memory,
    ) -> Result<()> {
        for known in self.0.values_mut().filter(|known| known.initial_addresses.is_none()) {
            // Code on the CPU also starts with addresses in other libraries, such as that of `cos`.
            // With unified memory those are the program's own data, and no loader puts them back.
            let spans = match is_cpu(device) && !Runtime::get().has_unified_memory() {
                true => spans::process(&arena.range()),
                false => Vec::from_iter(known.span),
            };
            let is_address = |&(_, word): &(usize, u64)| {
                let next = spans.partition_point(|span| span.end().0 <= word);
                spans.get(next).is_some_and(|span| span.contains(word))
            };
            let found = known.initial_addresses.insert(BTreeMap::new());
            for variable in known.variables.globals.iter().chain(&known.variables.statics) {
                let note = |start, chunk: &[u8]| {
                    let addresses = words(chunk).filter(|it| it.1 != 0).filter(is_address);
                    found.extend(addresses.map(|(at, word)| (variable.address + start + at, word)));
                    Ok(())
                };
                // SAFETY: the image is loaded, and the caller has the device to itself.
                unsafe { memory.read(variable.address, variable.bytes, note)? };
            }
        }
        Ok(())
    }

    /// Those of `image`, each with the initial addresses that it still holds.
    ///
    /// # Safety
    /// No work is using them.
    pub unsafe fn variables(
        &mut self,
        image: &LoadedImage,
        memory: &mut Memory,
    ) -> Result<Variables> {
        let known = self.known(image);
        let mut variables = known.variables.clone();
        for variable in variables.globals.iter_mut().chain(&mut variables.statics) {
            let range = variable.address..variable.address + variable.bytes;
            for (&at, &value) in
                known.initial_addresses.iter().flat_map(|it| it.range(range.clone()))
            {
                // SAFETY: the word was found in the variable, and the caller vouches for the rest.
                if unsafe { memory.read_word(at)? } == value {
                    variable.initial_addresses.push(at - range.start);
                }
            }
        }
        Ok(variables)
    }

    pub fn unsaved(&self) -> impl Iterator<Item = Unsaved> {
        self.0.values().flat_map(|known| [known.span, known.heap]).flatten()
    }
}
