//! A library's image on one device: its variables, environment, services and kernels.

use std::ffi::{CStr, CString};
use std::process;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};

use ferry_abi::environment::{
    DEVICE_ENVIRONMENT_SYMBOL, DeviceEnvironment, IndirectCall, RPC_CLIENT_SYMBOL,
};
use ferry_device_services::{Drained, Services};
use ferry_mapping::{HostRange, MappingEvent, SourceLocation, Storage, Variable};
use ferry_plugin::{DeviceAddr, Global, HostAddr, Image, Module};
use ferry_settings::stderr;
use rustc_hash::FxHashMap;

use crate::config::Config;
use crate::stream::Stream;
use crate::{
    Allocation, Context, Device, Entry, EntryKind, Error, Event, KernelFailure, Purpose, Result,
    device, observer, requirements,
};

/// One image, loaded on one device.
pub struct LoadedImage {
    device: &'static Device,
    bytes: Arc<[u8]>,
    /// Before the module, so that it is dropped first.
    services: Option<Services>,
    module: Box<dyn Module>,
    globals: Vec<DeviceGlobal>,
    /// Those of `globals` that no other library had mapped first.
    mapped: Vec<HostAddr>,
    indirect_entries: Vec<Entry>,
    indirect_calls: Option<Allocation>,
    indirect_functions: FxHashMap<HostAddr, DeviceAddr>,
    destructors_ran: AtomicBool,
    /// The process that loaded it.
    process: u32,
}

/// A `declare target` variable on both sides.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceGlobal {
    /// Its symbol.
    pub name: CString,
    /// The host's copy.
    pub host: HostRange,
    /// The device's.
    pub device: DeviceAddr,
}

impl LoadedImage {
    /// The image as the program gave it, before any JIT.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The plugin's own handle.
    pub fn module(&self) -> &dyn Module {
        self.module.as_ref()
    }

    /// Its `declare target` variables.
    pub fn globals(&self) -> &[DeviceGlobal] {
        &self.globals
    }

    /// Its functions and virtual tables that kernels reach through host addresses.
    pub fn indirect_entries(&self) -> &[Entry] {
        &self.indirect_entries
    }

    /// Its version of the `indirect` function that the host has at `host`.
    #[inline]
    pub fn device_function(&self, host: HostAddr) -> Option<DeviceAddr> {
        self.indirect_functions.get(&host).copied()
    }

    /// The bytes of the symbol `name`, if the image has it. Observers are not told.
    pub fn read_constant(&self, name: &CStr) -> Result<Option<Vec<u8>>> {
        let Some(global) = self.module.global(name)? else { return Ok(None) };
        let mut bytes = vec![0; global.bytes];
        if !bytes.is_empty() {
            let (mut queue, to) =
                (self.device.driver()?.create_queue()?, HostAddr::of(bytes.as_mut_ptr()));
            // SAFETY: both sides have that many bytes, and ours outlive the wait.
            let queued = unsafe { queue.copy_to_host(to, global.address, global.bytes) };
            queue.wait().and(queued)?;
        }
        Ok(Some(bytes))
    }

    pub(crate) fn load(bytes: Arc<[u8]>, entries: &[Entry], stream: &mut Stream) -> Result<Self> {
        let (device, config) = (stream.device(), Config::get());
        let module = device.driver()?.load(&Image::identify(&bytes)?)?;
        refuse_rpc(module.as_ref())?;
        let mut image = Self {
            device,
            bytes,
            services: None,
            module,
            globals: Vec::new(),
            mapped: Vec::new(),
            indirect_entries: Vec::new(),
            indirect_calls: None,
            indirect_functions: FxHashMap::default(),
            destructors_ran: AtomicBool::new(false),
            process: process::id(),
        };
        image.upload_indirect_calls(entries, stream)?;
        image.write_environment(stream)?;
        image.services = Services::attach(
            device.driver()?,
            image.module(),
            &config.services,
            config.device_debug,
            config.device_options.heap_bytes.unwrap_or(device.info().default_heap_bytes()),
        )?;
        image.map_variables(entries, stream)?;
        observer::notify(&Context::of(device), || Event::ImageLoaded(&image));
        image.run_hooks("the image's constructors", image.module.run_constructors())?;
        Ok(image)
    }

    fn symbol(&self, entry: &Entry) -> Result<Global> {
        self.module.global(&entry.name)?.ok_or_else(|| missing_symbol("variable", &entry.name))
    }

    fn upload_indirect_calls(&mut self, entries: &[Entry], stream: &mut Stream) -> Result<()> {
        let mut calls = Vec::new();
        for entry in entries {
            let bytes = match entry.kind {
                EntryKind::IndirectFunction => size_of::<u64>(),
                EntryKind::VirtualTable(bytes) => bytes,
                _ => continue,
            };
            self.indirect_entries.push(entry.clone());
            // SAFETY: the symbol of such an entry is a pointer.
            let first: u64 = unsafe { stream.peek(self.symbol(entry)?.address)? };
            if entry.kind == EntryKind::IndirectFunction {
                self.indirect_functions.insert(entry.host, DeviceAddr(first));
            }
            calls.extend((0..bytes as u64).step_by(size_of::<u64>()).map(|offset| IndirectCall {
                host: entry.host.0 as u64 + offset,
                device: first + offset,
            }));
        }
        if calls.is_empty() {
            return Ok(());
        }
        calls.sort_unstable();
        let words = calls.iter().flat_map(|call| [call.host, call.device]);
        let table: Vec<u8> = words.flat_map(u64::to_ne_bytes).collect();
        let block = stream.allocate(Allocation::new(table.len(), Purpose::Scratch))?;
        self.indirect_calls = Some(block);
        // SAFETY: the block is new, and as large as the table.
        unsafe { stream.upload(block.address, &table, Purpose::Scratch, Variable::UNKNOWN)? };
        stream.wait()
    }

    fn write_environment(&self, stream: &mut Stream) -> Result<()> {
        let Some(global) = self.module.global(DEVICE_ENVIRONMENT_SYMBOL)? else { return Ok(()) };
        let (config, info) = (Config::get(), self.device.info());
        let table = self.indirect_calls.unwrap_or(Allocation::new(0, Purpose::Scratch));
        let environment = DeviceEnvironment {
            debug_kind: config.device_debug,
            device_count: device::count() as u32,
            device_number: self.device.number() as u32,
            dynamic_shared_bytes: config.dynamic_shared_bytes,
            clock_hz: info.clock_hz,
            indirect_calls: table.address.0,
            indirect_call_count: (table.bytes / size_of::<IndirectCall>()) as u64,
            hardware_parallelism: info.hardware_parallelism,
        };
        let bytes = global.bytes.min(size_of::<DeviceEnvironment>());
        // SAFETY: neither side is shorter than `bytes`, and no kernel has run.
        unsafe { stream.poke(global.address, HostAddr::of(&environment), bytes) }
    }

    fn map_variables(&mut self, entries: &[Entry], stream: &mut Stream) -> Result<()> {
        let unified = requirements::has_unified_memory();
        if unified && !self.device.info().reaches_host_memory {
            warn_of_missing_unified_memory(self.device);
        }
        for entry in entries {
            let EntryKind::Variable(bytes) = entry.kind else { continue };
            let global = self.symbol(entry)?;
            if global.bytes < bytes {
                return Err(Error::Request(format!(
                    "the `declare target` variable {:?} has {bytes} bytes on the host, but {} on \
                     the device\nhelp: give it a type that is the same on both, unlike `long double`",
                    entry.name, global.bytes
                )));
            }
            if unified {
                // SAFETY: both copies have `bytes`. Here the variable is a pointer to the real one.
                unsafe { stream.poke(global.address, entry.host, bytes)? };
            }
            let host = HostRange::new(entry.host, bytes);
            self.globals.push(DeviceGlobal {
                name: entry.name.clone(),
                host,
                device: global.address,
            });
        }
        for DeviceGlobal { name, host, device } in &self.globals {
            let variable = Variable::intern(&name.to_string_lossy(), SourceLocation::UNKNOWN);
            let declared = self.device.table().declare(*host, *device, Storage::Global, variable);
            // Inline and template variables appear in every library that uses them.
            if let Ok(mapping) = declared {
                self.mapped.push(host.begin);
                let created = || Event::Mapping(MappingEvent::Created(&mapping));
                observer::notify(&Context::of(self.device), created);
            }
        }
        Ok(())
    }

    pub(crate) fn run_destructors(&self) -> Result<()> {
        // A forked child has a copy of a device that runs on the host, but a GPU stays its parent's.
        let is_parents = self.process != process::id() && !self.device.info().synchronous;
        if is_parents || self.destructors_ran.swap(true, Ordering::AcqRel) {
            return Ok(());
        }
        self.run_hooks("the image's destructors", self.module.run_destructors())
    }

    fn run_hooks(&self, name: &str, outcome: ferry_plugin::Result<()>) -> Result<()> {
        self.conclude(&Context::of(self.device), name, outcome.map_err(Error::from))
    }

    /// Prints what a kernel that has ended with `outcome` had to say, and names it in any fault.
    #[inline]
    pub(crate) fn conclude(
        &self,
        context: &Context,
        name: &str,
        outcome: Result<()>,
    ) -> Result<()> {
        // A driver that is gone has taken the rings, which lie in its pinned memory, with it.
        let is_gone = matches!(outcome, Err(Error::Device(ferry_plugin::Error::Unavailable(_))));
        if is_gone || self.services.is_none() && outcome.is_ok() {
            return outcome;
        }
        let Drained { failure, spans } = match &self.services {
            Some(services) if outcome.is_ok() => {
                Drained { failure: None, spans: services.drain_after_success() }
            }
            services => services.as_ref().map(Services::drain).unwrap_or_default(),
        };
        if !spans.is_empty() {
            observer::notify(context, || Event::DeviceTrace(&spans));
        }
        outcome.map_err(|error| match error {
            Error::Device(ferry_plugin::Error::Fault(fault)) => {
                Error::Kernel(Box::new(KernelFailure {
                    kernel: name.to_owned(),
                    location: context.location(),
                    fault: *fault,
                    reason: failure,
                }))
            }
            other => other,
        })
    }

    /// Unmaps its variables. `free` gets any block of its own, which no kernel uses any more.
    pub(crate) fn unload(&self, free: impl FnOnce(&'static Device, Allocation) -> Result<()>) {
        let context = Context::of(self.device);
        for &host in &self.mapped {
            if let Some(mapping) = self.device.table().withdraw(host, Storage::Global) {
                observer::notify(&context, || Event::Mapping(MappingEvent::Removed(&mapping)));
            }
        }
        if let Some(table) = self.indirect_calls {
            free(self.device, table).unwrap_or_else(stderr::warn);
        }
        observer::notify(&context, || Event::ImageUnloaded(self));
    }
}

pub(crate) fn missing_symbol(what: &str, name: &CStr) -> Error {
    Error::Request(format!(
        "the device image has no {what} {name:?}\n\
         help: compile and link every file with the same offload flags"
    ))
}

fn refuse_rpc(module: &dyn Module) -> Result<()> {
    if module.global(RPC_CLIENT_SYMBOL)?.is_none() {
        return Ok(());
    }
    Err(Error::Request(format!(
        "the device image has {RPC_CLIENT_SYMBOL:?}, so it needs the RPC server of LLVM's libc, \
         which Ferry does not have\n\
         help: build it with `ferry cc`, whose device runtime has its own printf and malloc"
    )))
}

fn warn_of_missing_unified_memory(device: &Device) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        stderr::warn(format_args!(
            "the program requires unified_shared_memory, but device {} cannot reach ordinary host \
             memory\nhelp: turn on HMM (NVIDIA) or HSA_XNACK=1 (AMD), or use only managed memory",
            device.number()
        ));
    });
}
