//! Where images, their heaps and the rest of the process lie.

use std::ffi::CString;
use std::fs;
use std::mem::offset_of;
use std::ops::Range;

use ferry_runtime::abi::environment::{DEVICE_ENVIRONMENT_SYMBOL, KERNEL_ENVIRONMENT_SUFFIX};
use ferry_runtime::abi::extension::{EXTENSION_SYMBOL, Extension, HEAP_BYTES_PER_WORD};
use ferry_runtime::plugin::DeviceAddr;
use ferry_runtime::{Device, Kernel, LoadedImage, PluginKind};

use crate::Result;
use crate::memory::{Memory, WORD_BYTES};
use crate::unsaved::{Unsaved, UnsavedKind};

type Span = Range<DeviceAddr>;

/// A GPU's driver does not say where an image lies. This far around its variables counts as it.
const IMAGE_MARGIN: usize = 2 << 20;

/// Where `image` lies, if its variables or `kernel` give that away.
pub fn image(device: &Device, image: &LoadedImage, kernel: Option<&Kernel>) -> Option<Unsaved> {
    let module = image.module();
    let symbol = |suffix| CString::new(kernel?.name().to_owned() + suffix).ok();
    let names = [symbol(KERNEL_ENVIRONMENT_SUFFIX), Some(DEVICE_ENVIRONMENT_SYMBOL.into())];
    let own = names.iter().flatten().filter_map(|name| module.global(name).ok()?);
    let own = own.map(|global| (global.address, global.bytes));
    let variables = image.globals().iter().map(|it| (it.device, it.host.bytes()));
    // On the host device, a kernel's handle is its address.
    let code = symbol("").filter(|_| device.kind() == PluginKind::Host);
    let code = code.and_then(|name| module.kernel(&name).ok()?);
    let code = code.map(|kernel| (DeviceAddr(kernel.handle.0 as u64), 1));

    let known = own.chain(variables).chain(code).map(|(at, bytes)| at..at + bytes).reduce(hull)?;
    let guess =
        DeviceAddr(known.start.0.saturating_sub(IMAGE_MARGIN as u64))..known.end + IMAGE_MARGIN;
    Some(Unsaved::new(UnsavedKind::Image, loaded_object(known.start).unwrap_or(guess)))
}

/// The heap that the host gave to the device runtime of `image`, if it gave one.
pub fn heap(image: &LoadedImage, memory: &mut Memory) -> Result<Option<Unsaved>> {
    let global = image.module().global(EXTENSION_SYMBOL)?;
    let Some(global) = global.filter(|it| it.bytes >= size_of::<Extension>()) else {
        return Ok(None);
    };
    // SAFETY: each field lies within the global, and no kernel writes to it.
    let mut field = |offset: usize| unsafe { memory.read_word(global.address + offset) };
    let address = DeviceAddr(field(offset_of!(Extension, resources.heap))?);
    let words = field(offset_of!(Extension, resources.heap_words))?;
    let size = words.saturating_mul((WORD_BYTES + HEAP_BYTES_PER_WORD) as u64);
    Ok((!address.is_null()).then_some(Unsaved { kind: UnsavedKind::Heap, address, size }))
}

/// All readable memory of the process but the arena, in order.
pub fn process(arena: &Span) -> Vec<Unsaved> {
    let listing = fs::read("/proc/self/maps").unwrap_or_default();
    let address = |text| u64::from_str_radix(text, 16).ok().map(DeviceAddr);
    let listing = String::from_utf8_lossy(&listing);
    let readable = listing.lines().filter_map(|line| {
        let (start, end) = line.split_once(" r")?.0.split_once('-')?;
        Some(address(start)?..address(end)?)
    });
    let mut spans: Vec<Span> = Vec::new();
    for span in readable.filter(|it| !arena.contains(&it.start)) {
        match spans.last_mut() {
            Some(last) if last.end == span.start => last.end = span.end,
            _ => spans.push(span),
        }
    }
    spans.into_iter().map(|span| Unsaved::new(UnsavedKind::Host, span)).collect()
}

fn hull(a: Span, b: Span) -> Span {
    a.start.min(b.start)..a.end.max(b.end)
}

/// The addresses of the shared library that holds `address`.
fn loaded_object(address: DeviceAddr) -> Option<Span> {
    let span = ferry_os::object_at(address.0 as usize, |object| object.span())?;
    Some(DeviceAddr(span.start as u64)..DeviceAddr(span.end as u64))
}
