//! Addresses that a kernel can use, but that mean nothing in another process.

use std::ffi::{CString, c_int, c_void};
use std::mem::offset_of;
use std::ops::Range;
use std::{fs, slice};

use ferry_runtime::abi::environment::{DEVICE_ENVIRONMENT_SYMBOL, KERNEL_ENVIRONMENT_SUFFIX};
use ferry_runtime::abi::extension::{EXTENSION_SYMBOL, Extension, HEAP_BYTES_PER_WORD};
use ferry_runtime::{Device, Kernel, LoadedImage, PluginKind};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::format::hex;
use crate::memory::{Memory, WORD_BYTES};

/// A GPU's driver does not say where an image lies. This far around its variables counts as it.
const IMAGE_MARGIN: u64 = 2 << 20;

/// A range of such addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Unsaved {
    pub kind: UnsavedKind,
    #[serde(with = "hex")]
    pub address: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UnsavedKind {
    /// Functions and variables of an image.
    Image,
    /// What `malloc` gives to kernels.
    Heap,
    /// Host memory that kernels use where it is.
    Host,
    #[serde(other)]
    Other,
}

impl Unsaved {
    pub fn new(kind: UnsavedKind, range: Range<u64>) -> Self {
        Self { kind, address: range.start, size: range.end.saturating_sub(range.start) }
    }

    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size
    }

    /// Where `image` lies, if its variables or `kernel` give that away.
    pub fn image(device: &Device, image: &LoadedImage, kernel: Option<&Kernel>) -> Option<Self> {
        let module = image.module();
        let symbol = |suffix| CString::new(kernel?.name().to_owned() + suffix).ok();
        let names = [symbol(KERNEL_ENVIRONMENT_SUFFIX), Some(DEVICE_ENVIRONMENT_SYMBOL.into())];
        let own = names.iter().flatten().filter_map(|name| module.global(name).ok()?);
        let own = own.map(|global| (global.address.0, global.bytes));
        let variables = image.globals().iter().map(|it| (it.device.0, it.host.bytes()));
        // On the host device, a kernel's handle is its address.
        let code = symbol("").filter(|_| device.kind() == PluginKind::Host);
        let code = code.and_then(|name| Some((module.kernel(&name).ok()??.handle.0 as u64, 1)));

        let ranges = own.chain(variables).chain(code).map(|(at, bytes)| at..at + bytes as u64);
        let known = ranges.reduce(hull)?;
        let guess = known.start.saturating_sub(IMAGE_MARGIN)..known.end + IMAGE_MARGIN;
        Some(Self::new(UnsavedKind::Image, loaded_object(known.start).unwrap_or(guess)))
    }

    /// The heap that the host gave to the device runtime of `image`, if it gave one.
    pub fn heap(image: &LoadedImage, memory: &mut Memory) -> Result<Option<Self>> {
        let global = image.module().global(EXTENSION_SYMBOL)?;
        let Some(global) = global.filter(|it| it.bytes >= size_of::<Extension>()) else {
            return Ok(None);
        };
        // SAFETY: both fields lie within the global, and no kernel writes to it.
        let (heap, words) = unsafe {
            (
                memory.read_word(global.address + offset_of!(Extension, resources.heap))?,
                memory.read_word(global.address + offset_of!(Extension, resources.heap_words))?,
            )
        };
        let size = words.saturating_mul((WORD_BYTES + HEAP_BYTES_PER_WORD) as u64);
        Ok((heap != 0).then_some(Self { kind: UnsavedKind::Heap, address: heap, size }))
    }

    /// All memory of the process but the arena, for a program with unified shared memory.
    pub fn process_memory(arena: Range<u64>) -> Vec<Self> {
        let listing = fs::read_to_string("/proc/self/maps").unwrap_or_default();
        let readable = |line: &str| {
            let (start, end) = line.split_once(" r")?.0.split_once('-')?;
            Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
        };
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for range in listing.lines().filter_map(readable).filter(|it| !arena.contains(&it.start)) {
            match ranges.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => ranges.push(range),
            }
        }
        ranges.into_iter().map(|range| Self::new(UnsavedKind::Host, range)).collect()
    }
}

fn hull(a: Range<u64>, b: Range<u64>) -> Range<u64> {
    a.start.min(b.start)..a.end.max(b.end)
}

/// The addresses of the shared library that holds `address`.
fn loaded_object(address: u64) -> Option<Range<u64>> {
    struct Search(u64, Option<Range<u64>>);

    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, it: *mut c_void) -> c_int {
        // SAFETY: the loader describes one object, and `it` is the search below.
        let (info, Search(address, found)) = unsafe { (&*info, &mut *it.cast::<Search>()) };
        // SAFETY: the object has that many program headers.
        let segments = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let loaded = segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
        let ranges = loaded.map(|segment| {
            let start = info.dlpi_addr.wrapping_add(segment.p_vaddr);
            start..start + segment.p_memsz
        });
        *found = ranges.reduce(hull).filter(|whole| whole.contains(address));
        found.is_some().into()
    }

    let mut search = Search(address, None);
    // SAFETY: `visit` expects just this.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}
