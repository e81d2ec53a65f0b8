//! Asks an image what it needs, and gives it that.

use std::mem::offset_of;
use std::sync::{Arc, Mutex, Once};

use ferry_abi::environment::{DEVICE_ENVIRONMENT_SYMBOL, DebugKind, DeviceEnvironment};
use ferry_abi::extension::{
    EXTENSION_SYMBOL, Extension, HEAP_BYTES_PER_WORD, HEAP_WORD_MULTIPLE, Resources,
    USES_SERVICES_SYMBOL, VERSION,
};
use ferry_plugin::{Device, DeviceAddr, Error, MemoryKind, Module, Result};
use ferry_settings::stderr;

use crate::memory::{Allocation, Transfers};
use crate::ring::Ring;
use crate::trace::Tracer;
use crate::{Reader, Services, Settings, settings};

/// Enough for every trace site, and for the first few hundred threads that fail together.
const REPORT_BYTES: u64 = 128 << 10;

impl Services {
    /// Serves a freshly loaded image, after its device environment is written and before its
    /// constructors run. `debug` is LLVM's variable. `None` if it needs nothing.
    pub fn attach(
        device: &Arc<dyn Device>,
        module: &dyn Module,
        settings: &Settings,
        debug: DebugKind,
        heap_bytes: u64,
    ) -> Result<Option<Self>> {
        let uses_services = module.global(USES_SERVICES_SYMBOL)?.is_some();
        if !uses_services && debug.is_empty() && settings.traced.is_none() {
            return Ok(None);
        }
        let Some(global) = module.global(EXTENSION_SYMBOL)? else { return Ok(None) };
        let mut transfers = Transfers::new(device.as_ref())?;
        let (extension, compiled) = read_extension(&mut transfers, global)?;
        explain_missing_bits(compiled, debug, settings);
        let enabled = compiled & debug;
        if !uses_services && enabled.is_empty() {
            return Ok(None);
        }

        let mut resources = Resources { traced: settings.selections(), ..Resources::NONE };
        let reports = Ring::new(device, REPORT_BYTES, "reports")?;
        resources.reports = reports.address().0;
        let (mut output, mut trace, mut heap, mut reader) = (None, None, None, Reader::default());
        if uses_services {
            let ring = Ring::new(device, settings.output_bytes, settings::OUTPUT_SIZE_VARIABLE)?;
            resources.output = output.insert(ring).address().0;
        }
        if enabled.contains(DebugKind::TRACING) {
            let ring = Ring::new(device, settings.trace_bytes, settings::TRACE_SIZE_VARIABLE)?;
            resources.trace = trace.insert(ring).address().0;
            let clock_hz = clock_hz(&mut transfers, module)?;
            reader.tracer = Tracer::new(clock_hz, settings.traced.is_some());
        }
        if uses_services && extension.needs_heap != 0 {
            heap = create_heap(device, &mut transfers, heap_bytes, &mut resources)?;
        }
        // SAFETY: `read_extension` checked that the global is an `Extension`, and no kernel has run.
        unsafe { transfers.write(global.address + offset_of!(Extension, resources), &resources)? };
        Ok(Some(Self {
            output,
            reports,
            trace,
            handled: 0.into(),
            reader: Mutex::new(reader),
            _heap: heap,
        }))
    }
}

/// The extension, and the debug bits that the program was compiled with.
fn read_extension(
    transfers: &mut Transfers,
    global: ferry_plugin::Global,
) -> Result<(Extension, DebugKind)> {
    if global.bytes >= size_of::<Extension>() {
        // SAFETY: the global is that large, and any bits are a valid `Extension`.
        let extension: Extension = unsafe { transfers.read(global.address)? };
        if extension.version == VERSION {
            let address = DeviceAddr(extension.compiled_debug_kind.addr() as u64);
            // SAFETY: in this version the field points at a `u32` of the image.
            return Ok((extension, unsafe { transfers.read(address)? }));
        }
    }
    Err(Error::Image(
        "the program holds the device runtime of a Ferry that this one does not know\n\
         help: run it on the Ferry that built it, or link it again with this one"
            .to_owned(),
    ))
}

fn clock_hz(transfers: &mut Transfers, module: &dyn Module) -> Result<u64> {
    match module.global(DEVICE_ENVIRONMENT_SYMBOL)? {
        Some(global) if global.bytes >= size_of::<DeviceEnvironment>() => {
            // SAFETY: the global is that large, and any bits are a valid environment.
            unsafe { transfers.read::<DeviceEnvironment>(global.address) }.map(|it| it.clock_hz)
        }
        _ => Ok(0),
    }
}

/// Only the bitmap is touched, so a heap that kernels never use costs no more than its addresses.
fn create_heap(
    device: &Arc<dyn Device>,
    transfers: &mut Transfers,
    bytes: u64,
    resources: &mut Resources,
) -> Result<Option<Allocation>> {
    let words = (bytes as usize).div_ceil(HEAP_BYTES_PER_WORD).next_multiple_of(HEAP_WORD_MULTIPLE);
    if words == 0 {
        return Ok(None);
    }
    let total = words.saturating_mul(size_of::<u64>() + HEAP_BYTES_PER_WORD);
    let heap = Allocation::new(device, total, MemoryKind::Device, "LIBOMPTARGET_HEAP_SIZE")?;
    // SAFETY: the bitmap is the start of this new allocation.
    unsafe { transfers.zero(heap.address(), words * size_of::<u64>())? };
    (resources.heap, resources.heap_words) = (heap.address().0, words as u64);
    Ok(Some(heap))
}

/// A debug feature that stays silent looks like a program with nothing to report.
fn explain_missing_bits(compiled: DebugKind, debug: DebugKind, settings: &Settings) {
    static EXPLAINED: Once = Once::new();
    let asked = debug & DebugKind::all();
    if !compiled.contains(asked) {
        EXPLAINED.call_once(|| {
            stderr::note(format_args!(
                "LIBOMPTARGET_DEVICE_RTL_DEBUG has bits ({:#x}) that the program was built without\n\
                 help: build it with -fopenmp-target-debug={}",
                (asked - compiled).bits(),
                (asked | compiled).bits()
            ));
        });
    } else if settings.traced.is_some() && !asked.contains(DebugKind::TRACING) {
        EXPLAINED.call_once(|| {
            stderr::note(
                "FERRY_TRACE picks threads, but tracing is off\n\
                 help: build with -fopenmp-target-debug=2 and set LIBOMPTARGET_DEVICE_RTL_DEBUG=2",
            );
        });
    }
}
