//! A library's image on one device: its variables, environment, services and kernels.

use std::ffi::{CStr, CString};
use std::process;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ferry_abi::environment::{
    DEVICE_ENVIRONMENT_SYMBOL, DeviceEnvironment, IndirectCall, RPC_CLIENT_SYMBOL,
};
use ferry_device_services::{Drained, Services};
use ferry_plugin::{DeviceAddr, Global, HostAddr, HostRange, Image, Module};
use ferry_settings::stderr;
use ferry_symbols::Variable;
use rustc_hash::FxHashMap;

use crate::{
    Allocation, Config, Context, Device, Entry, EntryKind, Error, Event, KernelFailure, Language,
    Lease, Purpose, Result, Stream, tool,
};

/// One image, loaded on one device.
pub struct LoadedImage {
    device: &'static Device,
    bytes: Arc<[u8]>,
    /// Before the module, so that it is dropped first.
    services: Option<Services>,
    module: Box<dyn Module>,
    globals: Vec<DeviceGlobal>,
    language: &'static dyn Language,
    indirect_entries: Vec<Entry>,
    indirect_calls: Option<Allocation>,
    indirect_functions: FxHashMap<HostAddr, DeviceAddr>,
    destructors_ran: AtomicBool,
    /// The process that loaded it.
    process: u32,
}

/// A variable that the host and a device each have a copy of.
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
    /// The device that it is on.
    pub fn device(&self) -> &'static Device {
        self.device
    }

    /// The image as the program gave it, before any JIT.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The plugin's own handle.
    pub fn module(&self) -> &dyn Module {
        self.module.as_ref()
    }

    /// Its variables that the host has too.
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

    /// The bytes of the symbol `name`, if the image has it. Tools are not told.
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

    pub(crate) fn load(
        bytes: Arc<[u8]>,
        entries: &[Entry],
        language: &'static dyn Language,
        stream: &mut Stream,
    ) -> Result<Self> {
        let (device, config) = (stream.device(), Config::get());
        let module = device.driver()?.load(&Image::identify(&bytes)?)?;
        if module.global(RPC_CLIENT_SYMBOL)?.is_some() {
            return Err(Error::NeedsRpc);
        }
        let mut image = Self {
            device,
            bytes,
            services: None,
            module,
            globals: Vec::new(),
            language,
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
            device.options().heap_bytes.unwrap_or(device.info().default_heap_bytes()),
        )?;
        image.find_variables(entries)?;
        language.on_load(&image, stream)?;
        tool::notify(&Context::of(device), || Event::ImageLoaded(&image));
        image.run_hooks("the image's constructors", image.module.run_constructors())?;
        Ok(image)
    }

    fn symbol(&self, entry: &Entry) -> Result<Global> {
        let missing = || Error::MissingSymbol { name: entry.name.clone(), is_kernel: false };
        self.module.global(&entry.name)?.ok_or_else(missing)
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
            device_count: Device::count() as u32,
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

    fn find_variables(&mut self, entries: &[Entry]) -> Result<()> {
        for entry in entries {
            let EntryKind::Variable(on_host) = entry.kind else { continue };
            let (name, Global { address, bytes }) = (entry.name.clone(), self.symbol(entry)?);
            if bytes < on_host {
                return Err(Error::VariableSize { name: name.into(), on_host, on_device: bytes });
            }
            let host = HostRange::new(entry.host, on_host);
            self.globals.push(DeviceGlobal { name, host, device: address });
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

    /// Whether its kernels can print or report, so that even one that succeeds must be concluded.
    #[inline]
    pub(crate) fn has_services(&self) -> bool {
        self.services.is_some()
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
            tool::notify(context, || Event::DeviceTrace(&spans));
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

    /// # Safety
    /// None of its kernels is running, and none will.
    pub(crate) unsafe fn unload(&self) {
        self.language.on_unload(self);
        if let Some(table) = self.indirect_calls {
            // SAFETY: only its kernels use the table.
            let free = |mut lease: Lease| unsafe { lease.free(table) };
            Lease::take(self.device).and_then(free).unwrap_or_else(stderr::warn);
        }
        tool::notify(&Context::of(self.device), || Event::ImageUnloaded(self));
    }
}
