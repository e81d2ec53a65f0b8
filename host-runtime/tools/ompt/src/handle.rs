//! A device and its images, as the tool knows them.

use std::ffi::{CString, c_int};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::{mem, ptr};

use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{Device, LoadedImage, PluginKind};

use crate::abi::Lookup;
use crate::trace::Trace;
use crate::{lock, tool};

/// What an `ompt_device_t *` points at.
pub struct Handle {
    pub device: &'static Device,
    pub trace: Trace,
    kind: CString,
    /// True between `device_initialize` and `device_finalize`.
    is_announced: AtomicBool,
    /// The loaded images, by the address of their modules, with their module ids.
    modules: Mutex<Vec<(HostAddr, u64)>>,
    next_module: AtomicU64,
}

static HANDLES: [OnceLock<Handle>; 256] = [const { OnceLock::new() }; _];

impl Handle {
    fn new(device: &'static Device) -> Self {
        let kind = match device.kind() {
            PluginKind::Host => "generic-64bit",
            _ => &device.info().processor,
        };
        Self {
            device,
            trace: Trace::new(device.number() as c_int),
            kind: CString::new(kind).unwrap_or_default(),
            is_announced: AtomicBool::new(false),
            modules: Mutex::default(),
            next_module: AtomicU64::new(0),
        }
    }

    /// That of each device that has ever been announced.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        HANDLES.iter().map_while(OnceLock::get)
    }

    /// Sends `device_initialize`, unless the tool knows `device`.
    pub fn announce(device: &'static Device, lookup: Lookup) {
        let Some((tool, slot)) = tool::active().zip(HANDLES.get(device.number())) else { return };
        let handle = slot.get_or_init(|| Self::new(device));
        let is_new = !handle.is_announced.swap(true, Ordering::AcqRel);
        if let Some(initialize) = tool.initialize.filter(|_| is_new) {
            let (kind, address) = (handle.kind.as_ptr(), ptr::from_ref(handle).cast());
            // SAFETY: the tool may keep the handle and its text, which are static.
            unsafe { initialize(handle.number(), kind, address, lookup, ptr::null()) };
        }
    }

    /// Stops the trace, and sends `device_unload` and `device_finalize`, if the tool knows it.
    pub fn retire(&self) {
        let Some(tool) = tool::active() else { return };
        if !self.is_announced.swap(false, Ordering::AcqRel) {
            return;
        }
        self.trace.stop();
        let modules = mem::take(&mut *lock(&self.modules));
        modules.into_iter().for_each(|(_, module)| self.send_unload(module));
        if let Some(finalize) = tool.finalize {
            // SAFETY: the tool is active, and the callback takes only a number.
            unsafe { finalize(self.number()) };
        }
    }

    /// That of `device`, while the tool knows it.
    pub fn of(device: &Device) -> Option<&'static Self> {
        HANDLES.get(device.number())?.get().filter(|it| it.is_announced.load(Ordering::Acquire))
    }

    /// The one at `address`, which comes from the tool and may be anything.
    pub fn at(address: *const Self) -> Option<&'static Self> {
        Self::all().find(|&handle| ptr::eq(handle, address))
    }

    pub fn number(&self) -> c_int {
        self.device.number() as c_int
    }

    pub fn loaded(&self, image: &LoadedImage) {
        let (bytes, module) = (image.bytes(), self.next_module.fetch_add(1, Ordering::Relaxed));
        lock(&self.modules).push((HostAddr::of(image.module()), module));
        if let Some(load) = tool::active().and_then(|tool| tool.load) {
            let (start, none) = (bytes.as_ptr().cast(), ptr::null());
            // SAFETY: the image stays in memory until it is unloaded.
            unsafe { load(self.number(), ptr::null(), 0, none, bytes.len(), start, none, module) };
        }
    }

    pub fn unloaded(&self, image: &LoadedImage) {
        let is_it = |(address, _): &mut (HostAddr, u64)| *address == HostAddr::of(image.module());
        let found = lock(&self.modules).extract_if(.., is_it).next();
        if let Some((_, module)) = found {
            self.send_unload(module);
        }
    }

    fn send_unload(&self, module: u64) {
        if let Some(unload) = tool::active().and_then(|tool| tool.unload) {
            // SAFETY: the tool is active, and the callback takes only numbers.
            unsafe { unload(self.number(), module) };
        }
    }
}
