//! The way in to the process's devices and libraries. No other module of this crate uses it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use ferry_abi::registration::Requires;
use ferry_plugin::HostAddr;

use crate::config::Config;
use crate::globals::OpenMp;
use crate::{
    Device, InterceptorFactory, Library, PluginKind, Result, info, memory, requirements, tool,
};

/// The one runtime of the process.
pub struct Runtime {
    shut_down: AtomicBool,
}

impl Runtime {
    /// The runtime. The first call reads the environment.
    #[inline]
    pub fn get() -> &'static Self {
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(Runtime::new);
        &RUNTIME
    }

    fn new() -> Self {
        let (_, config) = (ferry_core::Config::get(), Config::get());
        info::attach_from_environment();
        if config.pin_mapped_memory {
            tool::attach(&memory::PinMappedMemory);
        }
        Self { shut_down: AtomicBool::new(false) }
    }

    /// How many devices there are. That is also the host's number.
    #[inline]
    pub fn device_count(&self) -> usize {
        ferry_core::Device::count()
    }

    /// The device with this number.
    #[inline]
    pub fn device(&self, number: usize) -> Option<&'static Device> {
        ferry_core::Device::numbered(number).map(Device::of)
    }

    /// Every device, by number.
    pub fn devices(&self) -> impl Iterator<Item = &'static Device> {
        ferry_core::Device::all().map(Device::of)
    }

    /// The symbol of the kernel that the host knows as `key`.
    pub fn kernel_name(&self, key: HostAddr) -> Option<String> {
        ferry_core::find_kernel(key).map(|(_, symbol)| symbol.to_string_lossy().into_owned())
    }

    /// The plugin that `FERRY_DEVICE` names.
    pub fn forced_plugin(&self) -> Option<PluginKind> {
        ferry_core::Config::get().forced_plugin
    }

    /// Offers each device that starts from now on to `factory`.
    pub fn intercept(&self, factory: InterceptorFactory) {
        tool::attach(Box::leak(Box::new(factory)));
    }

    /// Adds a library, and numbers the devices that can run it. If there is none that is the
    /// error, and the library is added all the same, so that a launch can explain its failure.
    ///
    /// # Safety
    /// Until [`Runtime::unload`], its variables are valid host memory and its code is sound to run.
    pub unsafe fn register(&self, library: &Arc<Library>) -> Result<()> {
        self.require(library.requires());
        // SAFETY: the same contract.
        Ok(unsafe { ferry_core::register(library, &OpenMp) }?)
    }

    /// Numbers the device at `index` of a plugin, if it has no number yet.
    pub fn add_device(&self, kind: PluginKind, index: usize) -> Result<&'static Device> {
        Ok(Device::of(ferry_core::Device::add(kind, index)?))
    }

    /// Numbers the devices of every plugin, or only those of `FERRY_DEVICE`.
    pub fn add_all_devices(&self) -> Result<Vec<&'static Device>> {
        let added = ferry_core::Device::add_all(PluginKind::ALL.iter().copied())?;
        Ok(added.into_iter().map(Device::of).collect())
    }

    /// Numbers and starts the devices of `FERRY_DEVICE`, or else of every plugin for real processors.
    pub fn start_all_devices(&self) -> Result<()> {
        let real = PluginKind::ALL.iter().copied().filter(|&it| it != PluginKind::Vgpu);
        ferry_core::Device::add_all(real)?;
        self.devices().try_for_each(|device| device.driver().map(drop))
    }

    /// Applies the clauses of a `requires` directive to the whole process.
    pub fn require(&self, requires: Requires) {
        requirements::add(requires);
    }

    /// Runs the device destructors of a library that is closing, or whose process is ending. Its
    /// kernels still work, since its host destructors may be yet to run.
    pub fn retire(&self, library: &Library) -> Result<()> {
        Ok(ferry_core::retire(library)?)
    }

    /// Forgets a retired library, and unmaps its variables.
    pub fn unload(&self, library: &Arc<Library>) {
        ferry_core::unload(library);
    }

    /// Tells tools of an `error` that is about to end the process.
    pub fn report_failure(
        &self,
        location: &'static ferry_mapping::SourceLocation,
        error: &crate::Error,
    ) {
        tool::TOOLS.iter().for_each(|tool| tool.on_failure(location, error));
    }

    /// Tells tools, once, that the process is ending; through a fatal error if `failed`.
    pub fn shut_down(&self, failed: bool) {
        if self.shut_down.swap(true, Ordering::AcqRel) {
            return;
        }
        ferry_core::shut_down();
        tool::TOOLS.iter().for_each(|tool| tool.on_shutdown(failed));
    }

    /// Whether some library requires `unified_shared_memory`.
    #[inline]
    pub fn has_unified_memory(&self) -> bool {
        requirements::has_unified_memory()
    }
}
