//! Where images, their heaps and the rest of the process lie.

use std::ffi::{CString, c_int, c_void};
use std::mem::offset_of;
use std::ops::Range;
use std::{fs, slice};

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
    struct Search(DeviceAddr, Option<Span>);

    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, it: *mut c_void) -> c_int {
        // SAFETY: the loader describes one object, and `it` is the search below.
        let (info, Search(address, found)) = unsafe { (&*info, &mut *it.cast::<Search>()) };
        // SAFETY: the object has that many program headers.
        let segments = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let loaded = segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
        let ranges = loaded.map(|segment| {
            let start = DeviceAddr(info.dlpi_addr.wrapping_add(segment.p_vaddr));
            start..start + segment.p_memsz as usize
        });
        *found = ranges.reduce(hull).filter(|whole| whole.contains(address));
        found.is_some().into()
    }

    let mut search = Search(address, None);
    // SAFETY: the loader only hands the search on to `visit`, before it returns.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}
